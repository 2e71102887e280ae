"""Tests that a job that follows a folder outlasts losses too, wherever it is in a file."""

import os
import random
import signal
import time
from pathlib import Path

import pytest
from faults import Job, Launcher, losses_in, names
from live import Command, drop, files_done, wait_for_files, wait_until
from sales import sales, scores, with_column, workload

FAULTS = int(os.environ.get("FLOTILLA_TEST_FAULTS", "4"))
SEED = int(os.environ.get("FLOTILLA_TEST_SEED", "0"))
FOLLOW = (
    "train --follow --data logs --format csv --dense price --model fm --min-count 1 "
    "--settle 0 --publish-every 0.05 --batch-size 4"
)
ROWS = 1200


def drop_file(number):
    rows = with_column(sales(ROWS, number), "user", lambda row, _: f"u{number}-{row % 50}")
    drop(f"{number:04}.csv", rows)


def expect_calm_history_and_scores(count):
    for output in ("calm", "out"):
        wait_for_files(count, output)
    for key in ("name", "before", "loss", "examples"):
        assert [file[key] for file in files_done()] == [file[key] for file in files_done("calm")]
    assert len(Path("out/followed.tsv").read_text().splitlines()) == 1 + count
    wait_until("the last version", lambda: latest_scores("out") == latest_scores("calm"))


def latest_scores(output):
    wait_until("a version", lambda: list(Path(output).glob("published/*/model.flotilla")))
    return scores("logs/0000.csv", output)


def follow_with_faults(running, options):
    """Strikes at a random moment after each new file. Returns the number of files."""
    shape = "--server-num 2 --worker-num 2 --replicas 2 --failover-after 0.5"
    job = Job(running, f"{FOLLOW} {options} {shape} --output out")
    draw = random.Random(SEED)
    for number in range(1, FAULTS + 1):
        losses = losses_in(job.wait_until_whole(2, replicas=2))
        victim = "trainer 0" if number <= 2 else draw.choice(names(2, 2))
        is_frozen = number % 2 == 0
        wait_for_files(number)
        drop_file(number)
        time.sleep(draw.uniform(0, 0.15))  # This chooses the moment, and waits for nothing.
        job.send(victim, signal.SIGSTOP if is_frozen else signal.SIGKILL)
        job.wait_for_status("the loss", lambda now, before=losses: losses_in(now) > before, victim)
        if is_frozen:
            wait_for_files(number + 1)
            job.send(victim, signal.SIGCONT)
    job.wait_until_whole(2, replicas=2)
    drop_file(FAULTS + 1)
    wait_for_files(FAULTS + 2)
    assert "restarting the job" not in job.log
    assert max(int(claim.name.split("-")[-1]) for claim in Path("out").glob(".lock.lead-*")) > 1
    return FAULTS + 2


def test_faults_change_no_bit(running):
    drop_file(0)
    Command(running, f"{FOLLOW} --slices 3 --output calm").wait_for("following")
    expect_calm_history_and_scores(follow_with_faults(running, "--slices 3"))


@pytest.mark.long_training
def test_an_async_job_finishes_each_file_once(running):
    drop_file(0)
    count = follow_with_faults(running, "--mode async")
    assert [file["examples"] for file in files_done()] == [ROWS * (n + 1) for n in range(count)]


@pytest.mark.long_training
@pytest.mark.parametrize("options", ["", "--overwrite"])
def test_a_job_that_resumes_on_other_trainers_keeps_its_bits(running, options):
    drop_file(0)
    Command(running, f"{FOLLOW} --slices off --worker-num 2 --output calm").wait_for("following")
    for number, shape in enumerate(["--worker-num 2", "--worker-num 1", "", "--worker-num 3"], 1):
        job = Command(running, f"{FOLLOW} {shape} {options} --output out")
        wait_for_files(number)
        drop_file(number)
        job.wait_for(f"file {number + 1}, ")
        assert job.stop() == 75
    Command(running, f"{FOLLOW} --output out")
    expect_calm_history_and_scores(5)


@pytest.mark.long_training
def test_trainers_may_come_and_go(running):
    drop_file(0)
    Command(running, f"{FOLLOW} --slices 3 --output calm").wait_for("following")
    words = f"{FOLLOW} --slices 3 --output out"
    job = Job(running, f"{words} --worker-num 1")
    job.wait_until_whole(1)
    more = Launcher(running, f"{words} --servers {job.servers[0]} --join 1 --worker-num 2")
    drop_file(1)
    job.wait_until_whole(3)
    drop_file(2)
    assert more.stop() == 75
    drop_file(3)
    expect_calm_history_and_scores(4)
    assert "restarting the job" not in job.log


def test_a_slice_that_cannot_find_its_file_again_restarts_the_job(running):
    rows = workload(40_000, 6000)
    drop("a.csv", sales(rows))
    job = Job(running, f"{FOLLOW} --worker-num 2 --output out")
    job.wait_for_steps()
    job.send("trainer 1", signal.SIGSTOP)
    Path("logs/a.csv").rename("logs/b.csv")
    job.send("trainer 1", signal.SIGKILL)
    job.wait_for("(?s)'a.csv' has been moved or changed.*restarting the job")
    wait_for_files(1)
    assert [(file["name"], file["examples"]) for file in files_done()] == [("b.csv", rows)]


def piped_through(script):
    Path("pipe").write_text(f"echo run >>runs; {script}")
    return "--pipe-command 'sh pipe'"


@pytest.mark.parametrize(
    "victim", ["trainer 0", pytest.param("trainer 1", marks=pytest.mark.long_training)]
)
def test_a_slice_may_move_while_piped_rows_are_exchanged(running, victim):
    """The exchange follows the line in the log at once, and spaces make it take many rounds."""
    pipe = piped_through(f"sed '2,$s/$/{' ' * workload(40_000, 10_000)}/'")
    drop_file(0)
    Command(running, f"{FOLLOW} --slices 3 --output calm").wait_for("following")
    job = Job(running, f"{FOLLOW} {pipe} --slices 3 --worker-num 2 --output out")
    wait_for_files(1)
    job.wait_until_whole(2)
    drop_file(1)
    job.wait_for("file 2, ")
    job.send(victim, signal.SIGKILL)
    drop_file(2)
    expect_calm_history_and_scores(3)
    assert "restarting the job" not in job.log


@pytest.mark.long_training
def test_a_pipe_command_that_varies_runs_once_and_a_move_then_restarts_the_job(running):
    pipe = piped_through('sed "2s/$/$(printf %$(wc -l <runs)s)/"')
    drop("a.csv", sales(100))
    job = Job(running, f"{FOLLOW} {pipe} --worker-num 2 --output out")
    wait_for_files(1)
    runs = Path("runs").read_text()
    rows = 20_000
    drop("b.csv", sales(rows))
    job.wait_for("file 2, ")
    assert Path("runs").read_text() == runs + "run\n"
    job.send("trainer 1", signal.SIGKILL)
    job.wait_for("(?s)the pipe command gave other rows for 'b.csv'.*restarting the job")
    wait_for_files(2)
    assert files_done()[-1]["examples"] == 100 + rows
