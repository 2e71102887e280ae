"""What makes batches in Python: paddle.io, and the readers and feeders of 1.x."""

import itertools
import random
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from .. import _native
from .._arrays import Ragged
from .._errors import UsageError
from ._missing import expect_defaults
from ._program import Variable, default_main_program

Reader = Callable[[], Iterable[Any]]


class EOFException(Exception):
    """A program's reader has no more batches."""


class Dataset:
    """A subclass has `__len__` and `__getitem__`."""


class IterableDataset(Dataset):
    """A subclass has `__iter__`."""


def batches_of(examples: Iterable[Any], size: int, drop_last: bool) -> Iterator[list[Any]]:
    if size < 1:
        raise UsageError(f"the batch size is {size}; it must be at least 1")
    remaining = iter(examples)
    while len(group := list(itertools.islice(remaining, size))) >= (size if drop_last else 1):
        yield group


def batch(reader: Reader, batch_size: int, drop_last: bool = False) -> Reader:
    return lambda: batches_of(reader(), int(batch_size), drop_last)


def shuffle(reader: Reader, buf_size: int) -> Reader:
    def shuffled() -> Iterator[Any]:
        for group in batches_of(reader(), buf_size, drop_last=False):
            random.shuffle(group)
            yield from group

    return shuffled


def stacked(examples: Sequence[Any]) -> Any:
    first = examples[0]
    if isinstance(first, Mapping):
        return {key: stacked([example[key] for example in examples]) for key in first}
    if isinstance(first, list | tuple):
        return [stacked(field) for field in zip(*examples, strict=True)]
    return np.stack(examples) if isinstance(first, np.ndarray) else np.array(examples)


class DataFeeder:
    def __init__(
        self, feed_list: Sequence[Variable | str], place: Any = None, program: Any = None
    ) -> None:
        block = program or default_main_program()
        self.variables = [block.var(one) if isinstance(one, str) else one for one in feed_list]

    def feed(self, iterable: Iterable[Sequence[Any]]) -> dict[str, Any]:
        columns = zip(self.variables, zip(*iterable, strict=True), strict=True)
        return {variable.name: self._value(variable, column) for variable, column in columns}

    @staticmethod
    def _value(variable: Variable, column: Sequence[Any]) -> Any:
        items = list(itertools.chain.from_iterable(column)) if variable.lod_level else column
        values = np.array(items, variable.dtype)
        if -1 not in variable.shape[1:]:
            values = values.reshape(-1, *variable.shape[1:])
        return Ragged(values, np.cumsum([0, *map(len, column)])) if variable.lod_level else values


class PyReader:
    """Gives feeds when iterated, or between `start` and `reset`, to each run of its program."""

    def __init__(
        self, feed_list: Sequence[Variable], iterable: bool = False, drop_last: bool = True
    ) -> None:
        self.feeder = DataFeeder(feed_list)
        self._feeds: Reader = lambda: ()
        self._started: Iterator[dict[str, Any]] | None = None
        if not iterable:
            default_main_program().feeders.append(self._next_feed)

    def set_sample_generator(
        self, reader: Reader, batch_size: int, drop_last: bool = True, places: Any = None
    ) -> "PyReader":
        return self.set_sample_list_generator(batch(reader, batch_size, drop_last))

    def set_sample_list_generator(self, reader: Reader, places: Any = None) -> "PyReader":
        self._feeds = lambda: map(self.feeder.feed, reader())
        return self

    def set_batch_generator(self, reader: Reader, places: Any = None) -> "PyReader":
        names = [variable.name for variable in self.feeder.variables]
        self._feeds = lambda: (dict(zip(names, arrays, strict=True)) for arrays in reader())
        return self

    decorate_paddle_reader = decorate_sample_list_generator = set_sample_list_generator
    decorate_tensor_provider = decorate_batch_generator = set_batch_generator

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return iter(self._feeds())

    __call__ = __iter__

    def start(self) -> None:
        self._started = iter(self)

    def reset(self) -> None:
        self._started = None

    def _next_feed(self, scope: _native.Scope) -> dict[str, Any]:
        feed = {} if self._started is None else next(self._started, None)
        if feed is None:
            raise EOFException("the reader has no more batches")
        return feed


class DataLoader:
    """Reads in the caller's thread, so the arguments about workers and buffers change nothing."""

    def __init__(
        self,
        dataset: Any,
        feed_list: Sequence[Variable] | None = None,
        places: Any = None,
        return_list: bool = True,
        batch_sampler: Iterable[Sequence[int]] | None = None,
        batch_size: int | None = 1,
        shuffle: bool = False,
        drop_last: bool = False,
        collate_fn: Callable[[list[Any]], Any] | None = None,
        num_workers: int = 0,
        use_buffer_reader: bool = True,
        prefetch_factor: int = 2,
        use_shared_memory: bool = True,
        timeout: int = 0,
        worker_init_fn: None = None,
    ) -> None:
        expect_defaults("DataLoader", worker_init_fn=(worker_init_fn, None))
        if isinstance(dataset, IterableDataset) and (shuffle or batch_sampler is not None):
            raise UsageError("an IterableDataset cannot be shuffled or sampled")
        self.dataset, self.batch_sampler = dataset, batch_sampler
        self.batch_size, self.shuffle, self.drop_last = batch_size, shuffle, drop_last
        self.collate_fn = collate_fn or stacked
        self.names = None if return_list else [variable.name for variable in feed_list or ()]

    def _examples(self) -> Iterable[Any]:
        if isinstance(self.dataset, IterableDataset):
            return iter(self.dataset)  # type: ignore[call-overload, no-any-return]
        count = len(self.dataset)
        order = np.random.permutation(count).tolist() if self.shuffle else range(count)
        return (self.dataset[at] for at in order)

    def _batches(self) -> Iterable[Any]:
        if self.batch_sampler is not None:
            return (self.collate_fn([self.dataset[at] for at in one]) for one in self.batch_sampler)
        if self.batch_size is None:
            return self._examples()
        return map(self.collate_fn, batches_of(self._examples(), self.batch_size, self.drop_last))

    def __iter__(self) -> Iterator[Any]:
        for fields in self._batches():
            arrays = [fields] if isinstance(fields, np.ndarray) else fields
            yield arrays if self.names is None else dict(zip(self.names, arrays, strict=True))

    __call__ = __iter__

    def __len__(self) -> int:
        size = self.batch_size or 1
        return (len(self.dataset) + (0 if self.drop_last else size - 1)) // size

    @staticmethod
    def from_generator(
        feed_list: Sequence[Variable],
        capacity: int | None = None,
        use_double_buffer: bool = True,
        iterable: bool = True,
        return_list: bool = False,
        use_multiprocess: bool = False,
        drop_last: bool = True,
    ) -> PyReader:
        expect_defaults("from_generator", return_list=(return_list, False))
        return PyReader(feed_list, iterable)
