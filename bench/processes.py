"""Starts the processes of one run on loopback, and makes sure that they all end."""

import contextlib
import os
import socket
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

DEADLINE_SECONDS = 300

# This makes the processes of one machine talk as those of different machines do.
ONLY_STREAMS = {"FLOTILLA_SHARED_MEMORY": "0"}


class RunFailed(Exception):
    pass


def free_ports(count: int) -> list[int]:
    """Returns distinct loopback ports that were free a moment ago."""
    with contextlib.ExitStack() as stack:
        listeners = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [listener.getsockname()[1] for listener in listeners]


@contextlib.contextmanager
def started(
    command: Sequence[object], log: Path, variables: Mapping[str, str] | None = None
) -> Iterator["subprocess.Popen[bytes]"]:
    """Starts a process in the log's folder, and kills it if it outlasts the `with` block."""
    with log.open("wb") as output:
        process = subprocess.Popen(
            [str(word) for word in command],
            cwd=log.parent,
            env={**os.environ, **(variables or {})},
            stdout=output,
            stderr=subprocess.STDOUT,
        )
    with process:
        try:
            yield process
        finally:
            process.kill()


def expect_success(process: "subprocess.Popen[bytes]", log: Path) -> None:
    """Waits for the process. If it fails, raises RunFailed with the end of every log of the run."""
    try:
        if process.wait(DEADLINE_SECONDS) == 0:
            return
        fault = f"exited with {process.returncode}"
    except subprocess.TimeoutExpired:
        fault = f"did not end within {DEADLINE_SECONDS} s"
    lines = [f"{log.stem} {fault}"]
    for path in sorted(log.parent.glob("*.log")):  # The cause may be in another process.
        lines += [f"--- {path.stem}", *path.read_text(errors="replace").splitlines()[-12:]]
    raise RunFailed("\n".join(lines))
