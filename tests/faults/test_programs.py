"""Tests that users' C++ programs with slices and replicas outlast losses too."""

import random
import shutil
import subprocess
from pathlib import Path

import pytest
from faults import Job, model_bytes, torment
from sales import COMMAND, workload


def example(name):
    return Path(COMMAND).with_name(name)


def tormented_runs(running, command):
    """Runs the job as often as it takes to make all the kills, and yields after each run."""
    planned = [("kill", victim) for victim in ("trainer 0", "server 0", "trainer 2")]
    while planned:
        job = Job(running, f"launch --server-num 2 --worker-num 3 -- {command}")
        list(torment(job, planned, random.Random(0), trainers=3, replicas=2))
        job.expect_exit(0)
        assert "restarting the job" not in job.log
        yield


def test_a_program_that_trains_from_a_dataset(running):
    draw = random.Random(0)
    users = [draw.randrange(500) for _ in range(workload(60_000, 15_000))]
    rows = [f"{int(draw.random() < user / 500)},u{user},i{draw.randrange(99)}\n" for user in users]
    Path("rows.csv").write_text("label,user,item\n" + "".join(rows))
    subprocess.run([example("elastic"), "rows.csv"], check=True)
    calm = model_bytes(".")
    shutil.rmtree("model")
    for _ in tormented_runs(running, f"{example('elastic')} rows.csv"):
        assert model_bytes(".") == calm
        shutil.rmtree("model")


@pytest.mark.long_training
def test_a_program_with_a_loop_of_its_own(running):
    calm = subprocess.check_output([example("resumable"), "2000", "4"], text=True)
    assert "held-out error" in calm
    shutil.rmtree("checkpoints")
    for _ in tormented_runs(running, f"{example('resumable')} 2000 4 2"):
        assert calm in "".join(log.read_text() for log in Path("log").glob("workerlog.*"))
        shutil.rmtree("checkpoints")
        shutil.rmtree("log")
