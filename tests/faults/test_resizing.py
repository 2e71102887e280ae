"""Tests jobs whose number of trainers changes."""

import signal
from pathlib import Path

import pytest
from faults import (
    TRAIN,
    EndlessJob,
    Launcher,
    calm_model,
    finished_epochs,
    free_port,
    model_bytes,
    write_rows,
)
from live import DEADLINE_SECONDS, wait_until
from sales import COMMAND, refusal, succeed


@pytest.fixture(autouse=True)
def rows(running):
    write_rows(3000)


@pytest.mark.long_training
def test_any_number_of_processes_gives_the_same_bits():
    calm = calm_model("--epochs 1 --server-num 1 --worker-num 4 --slices off")
    shapes = [
        "--slices 4",
        "--worker-num 4",
        "--worker-num 3 --slices 4",
        "--server-num 2 --worker-num 5 --slices 4 --replicas 2",
    ]
    for number, shape in enumerate(shapes):
        succeed(f"{TRAIN} --epochs 1 {shape} --output out-{number}")
        assert model_bytes(f"out-{number}") == calm, shape


@pytest.mark.long_training
@pytest.mark.parametrize(
    ("train", "change", "slices"),
    [
        (f"{TRAIN} --worker-num 3", "", 2),
        (f"launch --worker-num 3 -- {COMMAND} {TRAIN}", "", 2),
        (TRAIN, "", 2),
        (f"{TRAIN} --worker-num 3", "--seed 5", 3),
    ],
    ids=["launcher", "by-hand", "lone", "another-job"],
)
def test_overwrite_keeps_the_slices_only_of_the_run_that_it_resumes(running, train, change, slices):
    job = EndlessJob(running, "--overwrite", "--worker-num 2")
    job.wait_for_steps()
    assert job.stop() == 75
    options = f"{change} --epochs {finished_epochs() + 2}"
    succeed(f"{train} {options} --overwrite --output out")
    assert model_bytes("out") == calm_model(f"{options} --slices {slices}")


@pytest.mark.parametrize(
    "number", [pytest.param(signal.SIGKILL, marks=pytest.mark.long_training), signal.SIGTERM]
)
def test_four_trainers_become_two_and_then_six(running, number):
    job = EndlessJob(running, "--slices 6", "--server-num 2 --worker-num 4 --max-restarts 0")
    job.wait_until_whole(4)
    job.wait_for_steps()
    for name in ("trainer 0", "trainer 2"):
        job.send(name, number)
    job.wait_until_whole(2)
    job.wait_for_steps()
    more = job.add_trainers(running, "--join 4 --worker-num 4 --max-restarts 0")
    job.wait_until_whole(6)
    job.wait_for_steps()
    job.expect_calm_bits()
    more.expect_exit(75)


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        pytest.param("--optimizer sgd", "their programs differ", marks=pytest.mark.long_training),
        ("--replicas 2", "the job has --replicas 1"),
        ("--no-shuffle", "with other data or options; it differs in"),
    ],
)
def test_a_trainer_with_other_options_is_refused_and_the_job_goes_on(running, mistake, words):
    job = EndlessJob(running, "--slices 2", "--server-num 2 --worker-num 1")
    job.wait_until_whole(1)
    job.wait_for_steps()
    misfit = job.add_trainers(running, f"--join 1 {mistake}")
    misfit.expect_exit(2)
    assert words in misfit.log
    job.wait_for_steps()
    job.expect_calm_bits()


def test_a_trainer_may_come_before_the_job_and_takes_its_slices_and_threads(running):
    port = free_port()
    words = f"{TRAIN} --epochs 1000000 --output out --servers 127.0.0.1:{port}"
    early = Launcher(running, f"{words} --join 1 --threads 2")
    log = Path("out/log/workerlog.1")
    wait_until("its first call", lambda: log.exists() and "is connecting" in log.read_text())
    job = EndlessJob(running, "--slices 2", f"--worker-num 1 --start-port {port}")
    job.wait_until_whole(2)
    job.wait_for_steps()
    assert early.stop() == 75
    job.wait_until_whole(1)
    job.expect_calm_bits()


@pytest.mark.long_training
def test_trainers_that_are_given_other_threads_use_those_of_trainer_0():
    options = "--epochs 1 --slices 2"
    train = f"env CPU_NUM=$((2 + PADDLE_TRAINER_ID)) {COMMAND} {TRAIN} {options} --output out"
    succeed(f"launch --server-num 1 --worker-num 2 -- sh -c 'exec {train}'")
    assert model_bytes("out") == calm_model(f"{options} --threads 2")


def test_trainers_wait_only_once_for_a_job_that_is_not_there():
    port = free_port()
    log = refusal(f"{TRAIN} --servers 127.0.0.1:{port} --join 1 --timeout 2 --output out", code=75)
    assert "restarting" not in log


@pytest.mark.parametrize(("options", "trainers"), [("", 1), ("--mode async --slices off", 2)])
def test_a_job_ends_at_once_if_a_trainer_that_it_needs_is_not_replaced(running, options, trainers):
    job = EndlessJob(
        running, f"{options} --timeout 600", f"--worker-num {trainers} --max-restarts 0"
    )
    job.wait_for_steps()
    job.send("trainer 0", signal.SIGKILL)
    assert job.process.wait(DEADLINE_SECONDS) != 0
    assert "trainer 0 was ended by a signal (Killed)" in job.log


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--server-num 1 --replicas 2", "--replicas 2 needs a --server-num of at least 2"),
        ("--slices 0", "--slices"),
        ("--slices 2 --data-sharded", "excludes --data-sharded"),
        ("--join 2", "--join needs the running job's --servers"),
    ],
)
def test_options_that_cannot_work_are_refused(options, words):
    assert words in refusal(f"{TRAIN} {options} --output out", code=2)
