"""Tests what a job shows of its members, and what it does when it has lost too many."""

import functools
import re
import signal
import urllib.request

import pytest
from faults import TRAIN, EndlessJob, free_port, write_rows
from live import wait_until
from sales import succeed


@pytest.fixture(autouse=True)
def rows(running):
    write_rows(3000)


def test_a_job_that_loses_every_copy_goes_back_to_its_checkpoint(running):
    job = EndlessJob(running, "--slices 2", "--server-num 3 --replicas 2")
    job.wait_until_whole(1, replicas=2)
    job.wait_for("saved step")
    for number in (signal.SIGSTOP, signal.SIGKILL):
        for name in ("server 1", "server 2"):
            job.send(name, number)
    job.wait_for("(?s)restarting the job.*resuming from")
    job.wait_for_steps()
    job.expect_calm_bits(restarts=1)


@pytest.mark.long_training
def test_a_job_without_replicas_restarts_when_it_loses_a_server(running):
    job = EndlessJob(running, "--slices 2", "--server-num 2 --worker-num 2")
    job.wait_for("saved step")
    job.send("server 1", signal.SIGKILL)
    job.wait_for("(?s)restarting the job.*resuming from")
    job.wait_for_steps()
    job.expect_calm_bits(restarts=1)


@pytest.mark.long_training
def test_a_job_that_goes_on_from_another_has_slices_too(running):
    succeed(f"{TRAIN} --epochs 1 --output monday")
    job = EndlessJob(running, "--init-from monday", "--worker-num 2")
    job.wait_until_whole(2)
    job.wait_for_steps()
    job.kill("trainer 0")
    job.wait_until_whole(2)
    job.options += " --slices 2"
    job.expect_calm_bits()


def test_a_process_that_stays_suspended_is_replaced_and_delays_no_stop(running):
    options = "--slices 2 --failover-after 0.5 --timeout 5 --grace 600"
    job = EndlessJob(running, options, "--worker-num 2")
    job.wait_until_whole(2)
    job.send("trainer 0", signal.SIGSTOP)
    job.wait_for("(?s)trainer 0 is suspended.*and is replaced.*takes over slice 0")
    job.wait_until_whole(2)
    job.send("trainer 1", signal.SIGSTOP)
    job.wait_until_whole(1)
    job.wait_for_steps()
    job.expect_calm_bits()


def test_status_and_the_metrics_show_each_recovery(running):
    port = free_port()
    job = EndlessJob(running, "", f"--server-num 1 --worker-num 2 --metrics-port {port}")
    job.wait_until_whole(2)
    job.kill("trainer 1")
    job.wait_until_whole(2)

    table = succeed(f"status --servers {job.servers[0]}")
    assert re.search(r"server 0 at \S+ +primary of partition 0", table)
    assert re.search(r"trainer 1 at \S+ +slice 1", table)
    assert re.search("the loss of 0 servers and 1 trainer, and has moved [12] slice", table)
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def has_metric(line):
        page = opener.open(f"http://127.0.0.1:{port}/metrics").read().decode()
        return re.search(f"^flotilla_{line}$", page, re.MULTILINE)

    for line in (
        'losses_total{.*role="trainer".*} 1',
        'members{.*role="trainer".*} 2',
        'replicas{.*partition="0".*} 1',
    ):
        wait_until(line, functools.partial(has_metric, line))
