"""Measures what one example costs in bytes and in CPU time, on clusters of several shapes."""

import contextlib
import dataclasses
import resource
import statistics
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import psutil
from numpy.typing import NDArray

from contestants import train_command
from figures import print_table
from processes import ONLY_STREAMS, expect_success, free_ports, started
from workloads import DNN, LIGHT, Workload

# Each shape is a number of servers and a number of trainers.
SHAPES = [(1, 1), (1, 2), (1, 4), (1, 8), (2, 2), (4, 4), (8, 1), (8, 8)]
WORKLOADS = [dataclasses.replace(DNN, rows=40_960), dataclasses.replace(LIGHT, rows=163_840)]
LINKS_IN_GIGABITS = (10, 100)
# The usual rate would diverge on eight async trainers, and the rate changes no cost.
LEARNING_RATE = 0.002


def cpu_seconds_of_ended_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def loopback_bytes() -> float:
    return float(psutil.net_io_counters(pernic=True)["lo"].bytes_sent)


def cost_of_job(workload: Workload, shape: tuple[int, int], epochs: int) -> NDArray[np.float64]:
    """Runs a job, and returns [bytes on loopback, servers' CPU seconds, trainers' CPU seconds]."""
    servers, trainers = shape
    ports = free_ports(servers)
    cluster = {
        "PADDLE_PSERVERS_IP_PORT_LIST": ",".join(f"127.0.0.1:{port}" for port in ports),
        "PADDLE_TRAINERS_NUM": str(trainers),
        "POD_IP": "127.0.0.1",
        "FLOTILLA_SERVER_THREADS": "1",
        **ONLY_STREAMS,
    }
    roles = [
        [{"TRAINING_ROLE": "PSERVER", "PADDLE_PORT": str(port)} for port in ports],
        [{"TRAINING_ROLE": "TRAINER", "PADDLE_TRAINER_ID": str(rank)} for rank in range(trainers)],
    ]
    command = train_command(workload, LEARNING_RATE)
    command += ["--mode", "async", "--no-checkpoints", "--epochs", epochs]
    bytes_before = loopback_bytes()
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:

        def start(role: dict[str, str]) -> tuple["subprocess.Popen[bytes]", Path]:
            log = Path(folder, "-".join(role.values()) + ".log")
            return stack.enter_context(started(command, log, cluster | role)), log

        seconds = [cpu_seconds_of_ended_children()]
        for group in [[start(role) for role in same_role] for same_role in roles]:
            for process, log in group:
                expect_success(process, log)
            seconds.append(cpu_seconds_of_ended_children())
    return np.array([loopback_bytes() - bytes_before, *np.diff(seconds)])


def report() -> None:
    for workload in WORKLOADS:
        workload.prepare()
        # Three epochs less one epoch leaves out the cost of starting up and of saving the model.
        costs = {
            shape: (cost_of_job(workload, shape, 3) - cost_of_job(workload, shape, 1))
            / (2 * workload.rows)
            for shape in SHAPES
        }
        rows = [
            (*shape, f"{size:,.0f}", f"{server * 1e6:.1f}", f"{trainer * 1e6:.1f}")
            for shape, (size, server, trainer) in costs.items()
        ]
        header = ("Servers", "Trainers", "Bytes", "Servers' CPU (µs)", "Trainer's CPU (µs)")
        print_table(f"{workload.name}, async, for each example", header, rows)

        with_one_server = [cost for (servers, _), cost in costs.items() if servers == 1]
        size, server, trainer = map(statistics.median, zip(*with_one_server, strict=True))
        limits = [("One server thread's CPU", f"{trainer / server:.1f}")]
        for gigabits in LINKS_IN_GIGABITS:
            examples_per_second = gigabits * 1e9 / 8 / (size / 2)
            limits.append((f"A {gigabits} Gb/s link", f"{examples_per_second * trainer:.1f}"))
        print_table(f"{workload.name}, a projection", ("Limit", "One-core trainers fed"), limits)
