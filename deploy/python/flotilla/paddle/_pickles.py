"""Reads and writes Paddle's pickles of arrays by name. Reading calls nothing that a file names."""

import pickle
from collections.abc import Mapping
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import numpy.typing as npt

from .._errors import DataError

Arrays = dict[str, npt.NDArray[Any]]


class PickledType:
    """Takes the place of numpy.dtype."""

    def __init__(self, code: str, *options: object) -> None:
        self.code = code

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.code = state[1] + self.code


class PickledArray:
    """Takes the place of numpy.ndarray, and only keeps what the file says of the array."""

    def __init__(
        self, shape: Any = (), dtype: Any = None, elements: Any = b"", order: str = "C"
    ) -> None:
        self.shape, self.dtype, self.elements, self.order = shape, dtype, elements, order

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        _, self.shape, self.dtype, is_fortran, self.elements = state
        self.order = "F" if is_fortran else "C"

    def array(self) -> npt.NDArray[Any]:
        dtype = np.dtype(self.dtype.code if isinstance(self.dtype, PickledType) else self.dtype)
        if dtype.kind not in "biuf":
            raise ValueError(f"it has an array of {dtype}")
        # Python 2 wrote bytes as text.
        raw = self.elements.encode("latin1") if isinstance(self.elements, str) else self.elements
        flat = np.frombuffer(raw, dtype)
        return flat.reshape(self.shape, order="F" if self.order == "F" else "C").copy()


class ArrayUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        stand_ins = {
            ("numpy", "ndarray"): PickledArray,
            ("numpy", "dtype"): PickledType,
            ("numpy", "_reconstruct"): lambda *args: PickledArray(),
            ("numpy", "_frombuffer"): lambda raw, dtype, shape, order: PickledArray(
                shape, dtype, raw, order
            ),
            ("collections", "OrderedDict"): lambda: {},
            ("_codecs", "encode"): lambda text, encoding: text,
        }
        if (found := stand_ins.get((module.partition(".")[0], name))) is None:
            raise ValueError(f"it asks for {module}.{name}, which is not part of an array")
        return found


def read_arrays(path: Path) -> Arrays:
    with path.open("rb") as file:
        try:
            stored = ArrayUnpickler(file, encoding="latin1").load()
            pieces = stored.pop("UnpackBigParamInfor@@", {})
            arrays = {
                name: one.array() for name, one in stored.items() if isinstance(one, PickledArray)
            }
            # Below protocol 4, Paddle cuts large arrays into pieces.
            for name, cut in pieces.items():
                parts = [arrays.pop(part) for part in cut["slices"]]
                arrays[name] = np.concatenate(parts).reshape(cut["OriginShape"])
            return arrays
        except Exception as error:
            raise DataError(f"{str(path)!r} is not a file of Paddle's arrays: {error}") from error


class ArrayPickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """NumPy 2's own form names a module that the NumPy beside an older Paddle lacks."""
        if not isinstance(value, np.ndarray):
            return NotImplemented
        return np.ndarray, (value.shape, value.dtype.str, value.tobytes())


def write_arrays(arrays: Mapping[str, npt.NDArray[Any]], file: BinaryIO) -> None:
    ArrayPickler(file, protocol=4).dump(dict(arrays))
