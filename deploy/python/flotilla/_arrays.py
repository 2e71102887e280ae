"""Prepares arrays for the engine."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
import numpy.typing as npt

from ._errors import UsageError


@dataclass(frozen=True, eq=False)
class Ragged:
    """Examples with any number of rows each, for a variable whose lod_level is 1.

    Example i has `values[offsets[i]:offsets[i + 1]]`.
    """

    values: npt.NDArray[Any]
    offsets: npt.NDArray[np.int64]

    @classmethod
    def of_lists(cls, examples: Iterable[Collection[Any]]) -> "Ragged":
        """Takes a list of ids or numbers for each example, and gives values of shape [n, 1]."""
        lists = list(examples)
        items = list(chain.from_iterable(lists))
        values = np.array(items)
        # NumPy makes floats of a mix of signed ids and those from 2**63 up, which loses bits.
        if values.dtype.kind == "f" and all(isinstance(one, int | np.integer) for one in items):
            values = np.array([int(one) % 2**64 for one in items], np.uint64).view(np.int64)
        return cls(values.reshape(-1, 1), np.cumsum([0, *map(len, lists)]))


def parts_of(value: Any, dtype: str | None, what: str) -> tuple[npt.NDArray[Any], Any]:
    """Returns values that a tensor can hold, and the offsets or None."""
    values, offsets = (value.values, value.offsets) if isinstance(value, Ragged) else (value, None)
    if np.ma.is_masked(values):
        raise UsageError(f"{what!r} has masked values; fill them first")
    array = np.asarray(values)
    if array.dtype.kind not in "biuf":
        raise UsageError(f"{what!r} must hold numbers, but its type is {array.dtype}")
    is_float = array.dtype.kind == "f"
    if dtype is None:
        dtype = "int64" if not is_float else "float32" if array.itemsize <= 4 else "float64"
    # Floats cannot tell large ids apart.
    if dtype.startswith("int") and is_float and array.size != 0:
        raise UsageError(f"{what!r} must hold whole numbers, but its type is {array.dtype}")
    converted = np.asarray(array, dtype, order="C")
    if dtype == "int32" and not np.array_equal(converted, array):
        raise UsageError(f"{what!r} has numbers that do not fit in an int32")
    return converted, offsets
