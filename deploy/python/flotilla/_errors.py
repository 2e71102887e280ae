"""The exceptions. Each is also the built-in exception that Python code would expect."""

import functools
import os
import sys
from types import TracebackType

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


@functools.cache
def exit_restartably_on_lost_peer() -> None:
    """Gives an uncaught PeerLostError the exit code for which a launcher restarts the job."""
    report = sys.excepthook

    def report_and_exit(
        kind: type[BaseException], error: BaseException, traceback: TracebackType | None
    ) -> None:
        report(kind, error, traceback)
        if isinstance(error, PeerLostError):
            try:
                sys.stdout.flush()
                sys.stderr.flush()
            finally:
                os._exit(EXIT_RESTARTABLE)

    sys.excepthook = report_and_exit
