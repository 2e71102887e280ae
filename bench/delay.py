"""Measures what a network's delay adds to a step, with a relay between a trainer and its server."""

import contextlib
import dataclasses
import json
import queue
import socket
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from contestants import train_command
from figures import print_table, ratios, spread
from processes import ONLY_STREAMS, expect_success, free_ports, started
from workloads import DNN, LIGHT, Workload

DELAY_SECONDS = 0.002
WORKLOADS = [dataclasses.replace(DNN, rows=102_400), dataclasses.replace(LIGHT, rows=163_840)]
SETTINGS = ["--mode async", "--mode sync"]


def pass_on_late(source: socket.socket, target: socket.socket, delay: float) -> None:
    """Starts threads that pass the source's bytes on, each `delay` seconds after it came."""
    under_way: queue.SimpleQueue[tuple[float, bytes]] = queue.SimpleQueue()

    def receive() -> None:
        with contextlib.suppress(OSError):
            while chunk := source.recv(1 << 20):
                under_way.put((time.monotonic() + delay, chunk))
        under_way.put((0, b""))

    def send() -> None:
        with contextlib.suppress(OSError):
            while (next_out := under_way.get())[1]:
                if (wait := next_out[0] - time.monotonic()) > 0:
                    time.sleep(wait)
                target.sendall(next_out[1])
            target.shutdown(socket.SHUT_WR)

    target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    for work in (receive, send):
        threading.Thread(target=work, daemon=True).start()


@contextlib.contextmanager
def relay(server_port: int, delay: float) -> Iterator[int]:
    """Gives a port whose connections reach the server's, with this delay each way."""

    def accept(listener: socket.socket) -> None:
        with contextlib.suppress(OSError):
            while True:
                caller, _ = listener.accept()
                try:
                    server = socket.create_connection(("127.0.0.1", server_port))
                except ConnectionRefusedError:
                    caller.close()
                    continue
                pass_on_late(caller, server, delay)
                pass_on_late(server, caller, delay)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=accept, args=[listener], daemon=True).start()
        yield listener.getsockname()[1]
        listener.shutdown(socket.SHUT_RDWR)


def step_milliseconds(workload: Workload, setting: str, delay: float) -> float:
    command = [*train_command(workload), "--epochs", 1, *setting.split()]
    (port,) = free_ports(1)
    job = {"PADDLE_TRAINERS_NUM": "1", "PADDLE_JOB_ID": "delay", **ONLY_STREAMS}
    with tempfile.TemporaryDirectory() as folder, relay(port, delay) as relayed_port:
        roles = [
            {"TRAINING_ROLE": "PSERVER", "PADDLE_PSERVER_ID": "0"},
            {"TRAINING_ROLE": "TRAINER", "PADDLE_TRAINER_ID": "0"},
        ]
        with contextlib.ExitStack() as stack:
            for role, own_port in zip(roles, (port, relayed_port), strict=True):
                log = Path(folder, role["TRAINING_ROLE"] + ".log")
                servers = {"PADDLE_PSERVERS_IP_PORT_LIST": f"127.0.0.1:{own_port}"}
                process = stack.enter_context(started(command, log, job | role | servers))
            expect_success(process, log)
        summary = json.loads(Path(folder, "out", "summary.json").read_text())
    return 1000 * workload.batch_size / float(summary["examples_per_second"])


def report(rounds: int) -> None:
    rows = []
    for workload in WORKLOADS:
        workload.generate()
        for setting in SETTINGS:
            prompt, late = [], []
            for _ in range(rounds):
                prompt.append(step_milliseconds(workload, setting, 0))
                late.append(step_milliseconds(workload, setting, DELAY_SECONDS))
            figures = (spread(runs, ".2f") for runs in (prompt, late, ratios(late, prompt)))
            rows.append((f"{workload.name}, {setting}", *figures))
    header = ("", "A step with no delay (ms)", "With 2 ms each way", "Ratio")
    print_table("One server and one trainer, through a relay", header, rows)
