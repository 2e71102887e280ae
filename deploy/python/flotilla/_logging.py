"""The level of the log, which goes to the process's standard error."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from . import _native

_level = os.environ.get("FLOTILLA_LOG_LEVEL") or "info"


def set_log_level(level: str) -> None:
    """Sets how much is logged: "trace", "debug", "info", "warning", "error" or "off"."""
    global _level
    _native.set_log_level(level.lower())
    _level = level.lower()


@contextmanager
def log_level_for_call(level: str | None) -> Iterator[str]:
    """Yields the level that applies, and afterwards restores that of `set_log_level`."""
    if level is None:
        yield _level
        return
    _native.set_log_level(level.lower())
    try:
        yield level.lower()
    finally:
        _native.set_log_level(_level)
