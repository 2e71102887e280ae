"""The exceptions. Each is also the built-in exception that Python code would expect."""

import functools
import os
import sys
import traceback
from types import TracebackType
from typing import NoReturn

EXIT_RESTARTABLE = 75


class Error(Exception):
    """The base of all of Flotilla's exceptions."""

    __module__ = "flotilla"


class UsageError(Error, ValueError):
    """An option or an argument cannot be used."""

    __module__ = "flotilla"


class DataError(Error, ValueError):
    """A row is bad, a file is damaged, or training on the data diverged."""

    __module__ = "flotilla"


class FileError(Error, OSError):
    """The operating system refused to read or write."""

    __module__ = "flotilla"


class OutOfMemoryError(Error, MemoryError):
    """The host or a GPU has no room."""

    __module__ = "flotilla"


class PeerLostError(Error):
    """A process of the job was lost or pre-empted. The same call may succeed, and resumes."""

    __module__ = "flotilla"


def exit_restartably(error: PeerLostError) -> NoReturn:
    """Prints the error, and ends the process with the code for which a launcher restarts it."""
    try:
        sys.stdout.flush()
        # An outer hook, such as torch.distributed's, may be collecting what sys.stderr gets.
        os.write(2, "".join(traceback.format_exception(error)).encode(errors="replace"))
    finally:
        os._exit(EXIT_RESTARTABLE)


@functools.cache
def exit_restartably_on_lost_peer() -> None:
    """Makes an uncaught PeerLostError end the process in that way."""
    report = sys.excepthook

    def report_or_exit(
        kind: type[BaseException], error: BaseException, frames: TracebackType | None
    ) -> None:
        if isinstance(error, PeerLostError):
            exit_restartably(error)
        report(kind, error, frames)

    sys.excepthook = report_or_exit
