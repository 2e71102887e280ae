"""Tests that jobs outlast the loss of any one process at a time, with no restart.

FLOTILLA_TEST_FAULTS sets how many faults each test makes. With `pytest -s`, they print their times.
"""

import itertools
import os
import random
import re
import shutil
import statistics
from pathlib import Path

import pytest
from faults import (
    TRAIN,
    EndlessJob,
    Job,
    calm_model,
    model_bytes,
    names,
    random_faults,
    summary,
    torment,
    write_rows,
)
from sales import succeed, workload

FAULTS = int(os.environ.get("FLOTILLA_TEST_FAULTS", "4"))
SEED = int(os.environ.get("FLOTILLA_TEST_SEED", "0"))
ROWS = workload(20_000, 6000)
EPOCHS = 4 if FAULTS < 20 else 20


def run_tormented(running, options, servers, trainers, replicas, check):
    """Runs the job as often as it takes to make all the faults, and checks each run's output."""
    draw = random.Random(SEED)
    planned = list(itertools.islice(random_faults(draw, names(servers, trainers)), FAULTS))
    kills = []
    for number in itertools.count():
        output = f"out-{number}"
        job = Job(
            running,
            f"{TRAIN} {options} --epochs {EPOCHS} --server-num {servers} --worker-num {trainers} "
            f"--replicas {replicas} --failover-after 0.5 --output {output}",
        )
        own_kills = list(torment(job, planned, draw, trainers, replicas))
        kills += own_kills
        job.expect_exit(0)
        report = Path(output, "report.html").read_text()
        losses = re.search(r"outlasted the loss of (\d+) servers? and (\d+) trainer", report)
        assert int(losses[1]) + int(losses[2]) >= len(own_kills)
        assert "restarting the job" not in job.log
        assert (summary(output)["restarts"], summary(output)["examples"]) == (0, ROWS * EPOCHS)
        check(output)
        shutil.rmtree(output)
        if not planned:
            break
    for role in ("server", "trainer"):
        if times := [time for victim, time in kills if victim.startswith(role)]:
            print(
                f"{len(times)} {role}s killed in {number + 1} jobs: training went on after "
                f"{statistics.median(times):.2f} s, and at worst {max(times):.2f} s"
            )


@pytest.mark.parametrize(
    ("options", "servers", "trainers", "replicas"),
    [
        pytest.param("--slices 4 --no-checkpoints", 2, 3, 2, marks=pytest.mark.long_training),
        ("--slices 3 --checkpoint-every 20", 3, 2, 2),
        pytest.param(
            "--slices 2 --no-checkpoints --min-count 2", 3, 2, 3, marks=pytest.mark.long_training
        ),
    ],
    ids=["no-checkpoints", "checkpoints", "three-replicas"],
)
def test_faults_change_no_bit(running, options, servers, trainers, replicas):
    write_rows(ROWS)
    calm = calm_model(f"{options} --epochs {EPOCHS}")

    def check(output):
        assert model_bytes(output) == calm

    run_tormented(running, options, servers, trainers, replicas, check)


@pytest.mark.long_training
def test_rows_that_are_read_early_change_no_bit(running, monkeypatch):
    """Trainers read early only if many rows cross a network, and if there are no replicas."""
    monkeypatch.setenv("FLOTILLA_SHARED_MEMORY", "0")
    write_rows(3000)
    options = "--slices 2 --embedding-dim 64"
    # A server writes its profile only when it finishes, which that of an endless job never does.
    succeed(f"{TRAIN} {options} --worker-num 2 --epochs 1 --profile --output profiled")
    assert "(comparing rows)" in Path("profiled/profile/server-0.txt").read_text()

    job = EndlessJob(running, options, "--worker-num 2")
    for victim in ("trainer 0", "trainer 1", "trainer 0"):
        job.wait_until_whole(2)
        job.wait_for_steps()
        job.kill(victim)
    job.expect_calm_bits()


@pytest.mark.long_training
@pytest.mark.parametrize("mode", ["async", "half-async", "ssp", "geo"])
def test_other_modes_train_on_each_row_once(running, mode):
    write_rows(ROWS)
    run_tormented(running, f"--slices 3 --mode {mode}", 2, 2, 2, lambda _: None)
