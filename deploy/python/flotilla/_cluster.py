"""Trains on servers and trainers of this machine, which the package's own command launches."""

import codecs
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import _flotilla_command

from ._data import Data, make_temporary_folder, paths_for_other_processes
from ._errors import EXIT_RESTARTABLE, Error, PeerLostError, UsageError

ERRORS_BY_EXIT_CODE = {2: UsageError, EXIT_RESTARTABLE: PeerLostError}
KEPT_LOG_CHARACTERS = 20_000


def train_on_cluster(data: Data, eval_data: Data | None, arguments: list[bytes]) -> None:
    folder = make_temporary_folder()
    try:
        for option, rows in (("data", data), ("eval-data", eval_data)):
            if rows is not None:
                paths = paths_for_other_processes(rows, Path(folder, f"{option}.arrow"))
                arguments = [*arguments, *(f"--{option}=".encode() + path for path in paths)]
        command = [sys.executable, "-I", _flotilla_command.__file__, str(os.getpid()), "train"]
        launch([*map(os.fsencode, command), *arguments])
    finally:
        shutil.rmtree(folder)


def launch(command: list[bytes]) -> None:
    """Copies the launcher's log to sys.stderr, and raises its error if it fails."""
    environment = {"FLOTILLA_PROGRESS": "live" if sys.stderr.isatty() else "plain", **os.environ}
    # In a group of its own, the launcher gets Ctrl-C once, from here, and so saves a checkpoint.
    with subprocess.Popen(
        command,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        env=environment,
        process_group=0,
    ) as launcher:
        try:
            log = relay_log(launcher)
        except BaseException:
            launcher.send_signal(signal.SIGTERM)
            relay_log(launcher)
            launcher.wait()
            raise
    if launcher.returncode != 0:
        raise ERRORS_BY_EXIT_CODE.get(launcher.returncode, Error)(cause_in(log))


def relay_log(launcher: subprocess.Popen[bytes]) -> str:
    """Returns the end of the log."""
    assert launcher.stderr is not None
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    log = ""
    while chunk := os.read(launcher.stderr.fileno(), 1 << 16):
        text = decoder.decode(chunk)
        print(text, end="", file=sys.stderr, flush=True)
        log = (log + text)[-KEPT_LOG_CHARACTERS:]
    return log


def cause_in(log: str) -> str:
    """Returns the messages of the processes that failed, and the launcher's own."""
    causes = [
        line.partition(mark)[2]
        for line in log.splitlines()
        for mark in ("flotilla: ", " error: ")
        if mark in line
    ]
    return "\n".join(dict.fromkeys(causes)) or "the job's launcher was killed"
