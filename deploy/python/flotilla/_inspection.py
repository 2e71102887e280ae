"""Describes data and stored values."""

from . import _native
from ._data import Data, native_data
from ._logging import log_level_for_call
from ._options import arguments_of


def inspect(data: Data, *, log_level: str | None = None, **options: object) -> str:
    """Returns what `flotilla inspect` prints about a table, files, a model or a checkpoint.

    For data it says how `train` would read each column, given the same `label`, `dense` and so on.
    """
    arguments = arguments_of(options)
    with log_level_for_call(log_level):
        return _native.inspect(native_data(data), arguments)
