"""Spells keywords as the command's options."""

import os
from collections.abc import Iterable, Mapping

import numpy as np

# The command has only the negative form of these.
NEGATED = ("shuffle", "checkpoints", "header")
PATHS = ("output", "init_from", "config", "slots", "log_dir")


def arguments_of(options: Mapping[str, object]) -> list[bytes]:
    """Leaves out an option whose value is None or an empty list."""
    arguments = []
    for name, value in options.items():
        if isinstance(value, bool | np.bool_) and name in NEGATED:
            name, value = f"no_{name}", not value
        elif isinstance(value, bool | np.bool_) and name == "buckets":
            value = "on" if value else "off"
        text = joined_text_of(name, value)
        if text is None:
            continue
        # After an equals sign, a value that starts with a dash is not taken for an option.
        arguments.append(os.fsencode(f"--{name}={text}"))
    return arguments


def joined_text_of(name: str, value: object) -> str | None:
    if value is None:
        return None
    if isinstance(value, str | bytes | os.PathLike) or not isinstance(value, Iterable):
        return text_of(name, value)
    if isinstance(value, Mapping) or name in PATHS:
        raise TypeError(f"{name} cannot be a {type(value).__name__}")
    texts = [text_of(name, item) for item in value]
    # An option that takes one value would keep only the last of several. Joined, they are refused.
    return ",".join(texts) if texts else None


def text_of(name: str, value: object) -> str:
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, str | bytes | os.PathLike):
        text = os.fsdecode(value)
        return os.path.expanduser(text) if name in PATHS else text
    if isinstance(value, int | float | np.number):
        return str(value)
    if name == "cross" and isinstance(value, tuple | list):
        return ":".join(text_of(name, column) for column in value)
    raise TypeError(f"{name} takes text, numbers or a list of them, and not {type(value).__name__}")
