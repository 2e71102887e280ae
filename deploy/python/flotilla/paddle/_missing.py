"""How Flotilla says that it lacks a part of Paddle."""

import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from types import FrameType
from typing import Any, NoReturn

from .._errors import UsageError

PACKAGE = str(Path(__file__).parents[1]) + "/"


def script_frame() -> FrameType:
    """Returns the innermost frame of the user's own code."""
    frame = sys._getframe()
    while frame.f_back and frame.f_code.co_filename.startswith((PACKAGE, "<frozen")):
        frame = frame.f_back
    return frame


def lack_of(what: str) -> str:
    frame = script_frame()
    place = f"{frame.f_code.co_filename}, line {frame.f_lineno}"
    return f"{place}: Flotilla does not have {what}; docs/from-paddle.md lists what it has"


def refuse(what: str) -> NoReturn:
    raise UsageError(lack_of(what))


def expect_defaults(function: str, **given_and_default: tuple[Any, Any]) -> None:
    """Refuses each argument that is not the only value that Flotilla can honour."""
    for argument, (given, default) in given_and_default.items():
        if given is not default and given != default:
            refuse(f"{function} with {argument}={given!r}")


def placeholder(name: str) -> Callable[..., NoReturn]:
    """Returns a function that scripts can import, for a branch that they do not take."""
    return lambda *args, **kwargs: refuse(name)


def warn(message: str) -> None:
    frame = script_frame()
    registry = frame.f_globals.setdefault("__warningregistry__", {})
    file = frame.f_code.co_filename
    warnings.warn_explicit(message, UserWarning, file, frame.f_lineno, registry=registry)
