"""Learns where in a batch each table's ids are, by comparing them with what the model looks up.

What it learns only saves round trips. A wrong guess fetches rows that nothing reads, and an id that
it does not foresee is fetched when the model asks for it.
"""

import dataclasses
import weakref
from collections.abc import Hashable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt
import torch

from ._tables import Ids, Table

Path = tuple[Hashable, ...]
Arrays = dict[Path, npt.NDArray[Any]]

MOST_COLUMNS = 4096
ROWS_OF_A_FIRST_LOOK = 16


class Source(NamedTuple):
    """An array of the batch, or one of its columns, plus a constant."""

    path: Path
    column: int | None = None
    offset: int = 0


def _leaves(batch: object, path: Path) -> Iterator[tuple[Path, npt.NDArray[Any]]]:
    if isinstance(batch, torch.Tensor):
        if batch.layout == torch.strided and batch.dtype != torch.bfloat16:
            yield from _leaves(batch.numpy(force=True), path)
    elif isinstance(batch, np.ndarray):
        if batch.dtype.kind in "iuf" and batch.size != 0 and batch.ndim != 0:
            yield path, batch
    elif isinstance(batch, Mapping):
        for key, value in batch.items():
            yield from _leaves(value, (*path, key))
    elif isinstance(batch, list | tuple):
        for index, value in enumerate(batch):
            yield from _leaves(value, (*path, index))
    elif dataclasses.is_dataclass(batch):
        for field in dataclasses.fields(batch):
            yield from _leaves(getattr(batch, field.name), (*path, field.name))


def arrays_in(batch: object) -> Arrays:
    return dict(_leaves(batch, ()))


def _as_ids(array: npt.NDArray[Any]) -> Ids:
    with np.errstate(invalid="ignore"):
        return np.ascontiguousarray(array, np.int64)


def _source_of_column(ids: Ids, matrices: dict[Path, Ids]) -> Source | None:
    """Prefers a column that is the ids themselves to one that needs an offset."""
    shifted = None
    for path, matrix in matrices.items():
        differences = ids[:ROWS_OF_A_FIRST_LOOK, None] - matrix[:ROWS_OF_A_FIRST_LOOK]
        for column in np.flatnonzero((differences == differences[0]).all(0)).tolist():
            offset = int(differences[0, column])
            if not np.array_equal(matrix[:, column] + offset, ids):
                continue
            if offset == 0:
                return Source(path, column)
            shifted = shifted or Source(path, column, offset)
    return shifted


def _sources_of(ids: Ids, arrays: Arrays) -> list[Source]:
    for path, array in arrays.items():
        if array.size == ids.size and np.array_equal(_as_ids(array).ravel(), ids.ravel()):
            return [Source(path)]
    if ids.size == 0 or ids.ndim == 0:
        return []
    rows = len(ids)
    matrices = {
        path: _as_ids(array).reshape(rows, -1)
        for path, array in arrays.items()
        if len(array) == rows and array.size <= rows * MOST_COLUMNS
    }
    found = (_source_of_column(column, matrices) for column in ids.reshape(rows, -1).T)
    return [source for source in found if source]


class IdSources:
    """What has been learnt of each table."""

    # A table whose ids could not be found this many times in a row is given up on.
    MOST_FAILURES = 50

    def __init__(self) -> None:
        self._sources: weakref.WeakKeyDictionary[Table, set[Source]] = weakref.WeakKeyDictionary()
        self._failures: weakref.WeakKeyDictionary[Table, int] = weakref.WeakKeyDictionary()

    def learn(self, table: Table, ids: Ids, batch: object) -> bool:
        """Looks for these ids in the batch. Returns False the one time that it gives up."""
        failures = self._failures.get(table, 0)
        if failures == self.MOST_FAILURES:
            return True
        known = self._sources.setdefault(table, set())
        found = set(_sources_of(ids, arrays_in(batch)))
        self._failures[table] = failures + 1 if found <= known else 0
        known |= found
        return self._failures[table] != self.MOST_FAILURES

    def ids_in(self, batch: object) -> Iterator[tuple[Table, Ids]]:
        arrays = arrays_in(batch)
        for table, sources in self._sources.items():
            for path, column, offset in sorted(sources, key=repr):
                array = arrays.get(path)
                if array is None or (column or 0) >= array.size // len(array):
                    continue
                if column is not None:
                    array = array.reshape(len(array), -1)[:, column]
                yield table, _as_ids(array) + offset if offset else _as_ids(array)
