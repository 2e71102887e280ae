"""Tests jobs whose number of trainers changes, and what is shown of their members."""

import re
import signal
import socket
import urllib.request
from pathlib import Path

import pytest
from faults import TRAIN, Job, Launcher, calm_model, model_bytes, summary, write_rows
from live import DEADLINE_SECONDS
from sales import run, succeed

ROWS = 20_000


@pytest.fixture(autouse=True)
def rows(running, monkeypatch):
    monkeypatch.setenv("FLOTILLA_JOB_TOKEN", "a-secret-for-tests")
    monkeypatch.setenv("PADDLE_JOB_ID", "resized")
    write_rows(ROWS)


def test_any_number_of_processes_gives_the_same_bits():
    calm = calm_model("--epochs 1 --server-num 1 --worker-num 4 --slices off")
    for number, shape in enumerate(
        ["--slices 4", "--worker-num 4", "--worker-num 3 --slices 4", "--server-num 2 --worker-num 5 --slices 4 --replicas 2"]
    ):
        succeed(f"{TRAIN} --epochs 1 {shape} --output out-{number}")
        assert model_bytes(f"out-{number}") == calm, shape


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_four_trainers_become_two_and_then_six(running, number):
    words = f"{TRAIN} --epochs 8 --slices 6"
    job = Job(running, f"{words} --server-num 2 --worker-num 4 --max-restarts 0 --output out")
    job.wait_until_whole(4)
    job.wait_for_steps()
    for name in ("trainer 0", "trainer 2"):
        job.send(name, number)
    job.wait_until_whole(2)
    job.wait_for_steps()
    more = Launcher(running, f"{words} --servers {','.join(job.servers)} --join 4 --worker-num 4 --output out")
    job.wait_until_whole(6)
    job.expect_exit(0)
    more.expect_exit(0)
    assert (summary("out")["restarts"], summary("out")["examples"]) == (0, 8 * ROWS)
    assert model_bytes("out") == calm_model("--epochs 8 --slices 6")


@pytest.mark.parametrize(
    ("mistake", "words"),
    [("--optimizer sgd", "their programs differ"), ("--no-shuffle", "other data or options")],
)
def test_a_trainer_with_other_options_is_refused_and_the_job_goes_on(running, mistake, words):
    command = f"{TRAIN} --epochs 6 --slices 2 --output out"
    job = Job(running, f"{command} --worker-num 1")
    job.wait_until_whole(1)
    job.wait_for_steps()
    misfit = Launcher(running, f"{command} {mistake} --servers {job.servers[0]} --join 1")
    misfit.expect_exit(2)
    assert words in misfit.log
    job.expect_exit(0)
    assert summary("out")["restarts"] == 0
    assert model_bytes("out") == calm_model("--epochs 6 --slices 2")


def test_a_job_whose_last_trainer_is_not_replaced_ends(running):
    job = Job(running, f"{TRAIN} --epochs 1000 --worker-num 1 --max-restarts 0 --timeout 600 --output out")
    job.wait_until_whole(1)
    job.send("trainer 0", signal.SIGKILL)
    assert job.process.wait(DEADLINE_SECONDS) != 0
    assert "trainer 0 was ended by a signal (Killed)" in job.log


def test_a_job_that_loses_every_copy_goes_back_to_its_checkpoint(running):
    options = "--epochs 4 --slices 2 --checkpoint-every 50"
    job = Job(running, f"{TRAIN} {options} --server-num 3 --replicas 2 --output out")
    job.wait_until_whole(1, replicas=2)
    job.wait_for("saved step")
    for number in (signal.SIGSTOP, signal.SIGKILL):
        for name in ("server 1", "server 2"):
            job.send(name, number)
    job.expect_exit(0)
    assert re.search("restarting the job.*resuming from", job.log, re.DOTALL)
    assert model_bytes("out") == calm_model(options)


def test_status_the_metrics_and_the_report_show_each_recovery(running):
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    shape = f"--server-num 1 --worker-num 2 --metrics-port {port}"
    job = Job(running, f"{TRAIN} --epochs 6 {shape} --output out")
    job.wait_until_whole(2)
    job.kill("trainer 1")
    job.wait_until_whole(2)

    table = succeed(f"status --servers {job.servers[0]}")
    assert re.search(r"server 0 at \S+ +primary of partition 0", table)
    assert re.search(r"trainer 1 at \S+ +slice 1", table)
    assert "the loss of 0 servers and 1 trainer, and has moved 2 slices" in table
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    metrics = opener.open(f"http://127.0.0.1:{port}/metrics").read().decode()
    for line in ('losses_total{.*role="trainer".*} 1', 'members{.*role="trainer".*} 2', 'replicas{.*partition="0".*} 1'):
        assert re.search(f"^flotilla_{line}$", metrics, re.MULTILINE), metrics
    job.expect_exit(0)
    assert "and the job goes on without it" in Path("out/report.html").read_text()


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
    result = run(f"{TRAIN} {options} --output out")
    assert (result.returncode, words in result.stderr) == (2, True), result.stderr
