"""Paddle's places, scopes and executors."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import numpy.typing as npt

from .. import _native
from .._arrays import Ragged
from .._errors import UsageError
from ._datasets import DatasetBase
from ._missing import refuse, warn
from ._program import Native, Program, Variable, building, default_main_program, program_guard
from ._shapes import listed

# Fewer examples than this for each thread would gain nothing.
LEAST_EXAMPLES_PER_THREAD = 128


def set_device(device: str) -> _native.Place:
    kind, _, number = device.partition(":")
    if kind not in ("cpu", "gpu"):
        refuse(f"the device {device!r}")
    if kind == "cpu":
        return _native.CPUPlace()
    return _native.CUDAPlace(int(number)) if number else _native.CUDAPlace()


class StoredTensor:
    """One name in a scope. It serves both as Paddle's variable and as that variable's tensor."""

    def __init__(self, scope: _native.Scope, name: str, variable: Variable | None) -> None:
        self._scope, self._name, self._variable = scope, name, variable
        self._height = variable and variable.height

    def get_tensor(self) -> "StoredTensor":
        return self

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> npt.NDArray[Any]:
        variable = self._variable
        if self._height:
            return np.asarray(self._scope.get_rows(self._name, np.arange(self._height)), dtype)
        if variable and variable.declare and variable.program.transpiled:
            return np.asarray(self._newest(variable), dtype)
        return np.asarray(self._scope.get(self._name), dtype)

    def _newest(self, parameter: Variable) -> Any:
        """A trainer's scope has the value of its last step, while a run asks the servers."""
        reader = Program()
        with program_guard(reader, Program()), building():
            value = _native.layers.identity(parameter.in_default_program())
        return _native.Executor().run(reader.native, {}, [value], self._scope)[0]

    def shape(self) -> list[int]:
        return list(np.shape(np.asarray(self)))

    _get_dims = shape

    def set(self, array: Any, place: Any = None) -> None:
        values = np.asarray(array)
        if self._height:
            self._scope.set_rows(self._name, np.arange(self._height), values)
        else:
            self._scope.set(self._name, values)


class Scope:
    def __init__(self) -> None:
        self.native = _native.Scope()

    def var(self, name: str) -> StoredTensor:
        return StoredTensor(self.native, name, default_main_program().vars.get(name))

    def find_var(self, name: str) -> StoredTensor | None:
        found = self.var(name)
        return found if self.native.has(name) or found._height else None


_scopes = [Scope()]


def global_scope() -> Scope:
    return _scopes[-1]


@contextmanager
def scope_guard(scope: Scope) -> Iterator[None]:
    _scopes.append(scope)
    try:
        yield
    finally:
        _scopes.pop()


class Settings:
    """Paddle's settings for how a program is run, of which none changes a result."""

    class ReduceStrategy:
        AllReduce, Reduce = range(2)

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "gradient_scale_strategy":
            refuse("a gradient_scale_strategy")
        super().__setattr__(name, value)


class CompiledProgram:
    """Stands for its program, which gives the result for the whole batch."""

    def __init__(self, program_or_graph: Program, build_strategy: Settings | None = None) -> None:
        self.program = program_or_graph

    def with_data_parallel(
        self,
        loss_name: str | None = None,
        build_strategy: Settings | None = None,
        exec_strategy: Settings | None = None,
        share_vars_from: Any = None,
        places: Any = None,
    ) -> "CompiledProgram":
        return self


def program_of(given: Program | CompiledProgram | None) -> Program:
    return given.program if isinstance(given, CompiledProgram) else given or default_main_program()


def fetches_of(fetch_list: Any, program: Program) -> list[Native]:
    found = []
    for fetch in listed(fetch_list):
        if isinstance(fetch, Variable) and fetch.program is program:
            found.append(fetch.native)
        elif (name := getattr(fetch, "name", fetch)) in program.vars:
            found.append(program.vars[name].native)
        elif program.scope or name.endswith("@GRAD"):
            # Any other name of the engine's may belong to another result than it does in Paddle.
            found.append(program.native.global_block().var(name))
        else:
            raise UsageError(f"the program has no variable {name!r} to fetch")
    return found


def fed_value(variable: Variable, value: Any) -> Any:
    """A plain array has one row for each example, even for a variable of sequences."""
    if isinstance(value, Ragged):
        return value
    shape = variable.shape
    # Paddle takes a list of numbers for a column of them.
    if shape[-1:] == (1,) and np.ndim(value) == len(shape) - 1:
        value = np.expand_dims(value, -1)
    return Ragged(np.asarray(value), np.arange(len(value) + 1)) if variable.lod_level else value


class SingleNumber(np.ndarray[Any, Any]):
    """Scripts print a fetched `[x]` with "%f", which NumPy no longer allows of a plain array."""

    def __float__(self) -> float:
        return float(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __repr__(self) -> str:
        return repr(np.asarray(self))

    def __reduce__(self) -> Any:
        return np.asarray(self).__reduce__()

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return fetched_value(array) if array.ndim else np.asarray(array)[()]


def fetched_value(result: Any) -> Any:
    values = np.asarray(result.values if isinstance(result, Ragged) else result)
    return values.view(SingleNumber) if values.ndim and values.size == 1 else values


def create_lod_tensor(
    data: Any, recursive_seq_lens: Sequence[Sequence[int]], place: Any = None
) -> Ragged:
    if len(recursive_seq_lens) != 1:
        refuse("more than one level of offsets")
    values = Ragged.of_lists(data).values if isinstance(data, list) else np.asarray(data)
    return Ragged(values, np.cumsum([0, *recursive_seq_lens[0]]))


class Executor:
    def __init__(self, place: _native.Place | str | None = None) -> None:
        self.place = set_device(place) if isinstance(place, str) else place or _native.CPUPlace()
        self._native = _native.Executor(self.place)

    def run(
        self,
        program: Program | CompiledProgram | None = None,
        feed: Mapping[str, Any] | None = None,
        fetch_list: Any = None,
        feed_var_name: str = "feed",
        fetch_var_name: str = "fetch",
        scope: Scope | None = None,
        return_numpy: bool = True,
        use_program_cache: bool = False,
    ) -> list[Any]:
        own = program_of(program)
        held = (scope or global_scope()).native
        if isinstance(feed, list) and len(feed) == 1:
            feed = feed[0]
        given = {}
        for feeder in own.feeders:
            given.update(feeder(held))
        given.update(feed or {})
        values = {}
        for name, value in given.items():
            if (variable := own.vars.get(name)) is None:
                warn(f"the program has no variable {name!r}, so it is not fed")
            else:
                values[variable.native.name] = fed_value(variable, value)
        fetches = fetches_of(fetch_list, own)
        results = self._native.run(own.transpiled or own.native, values, fetches, own.scope or held)
        return [fetched_value(result) for result in results]

    def _pass(
        self,
        run: Any,
        program: Any = None,
        dataset: DatasetBase | None = None,
        scope: Scope | None = None,
        thread: int = 0,
        debug: bool | None = False,
        fetch_list: Any = None,
        fetch_info: Sequence[str] | None = None,
        print_period: int = 100,
    ) -> None:
        if dataset is None:
            raise UsageError("a pass needs a dataset")
        own = program_of(program)
        held = (scope or global_scope()).native
        if (own._fleet_opt or {}).get("dump_fields_path"):
            refuse("the dumping of fields")
        for feeder in own.feeders:
            feeder(held)
        fetches = fetches_of(fetch_list, own)
        useful = max(dataset.batch_size // LEAST_EXAMPLES_PER_THREAD, 1)
        is_on_cpu = isinstance(self.place, _native.CPUPlace)
        threads = min(thread or dataset.thread_num, useful) if is_on_cpu else 1
        is_training = run is _native.train_from_dataset
        run(
            own.transpiled if own.transpiled and is_training else own.native,
            dataset.for_one_pass(),
            fetch_list=fetches,
            fetch_info=fetch_info
            or [getattr(fetch, "name", fetch) for fetch in listed(fetch_list)],
            print_period=print_period or 100,
            scope=held,
            places=[self.place] * threads,
            barrier=False,
        )

    def train_from_dataset(self, *args: Any, **options: Any) -> None:
        self._pass(_native.train_from_dataset, *args, **options)

    def infer_from_dataset(self, *args: Any, **options: Any) -> None:
        self._pass(_native.infer_from_dataset, *args, **options)

    def close(self) -> None:
        """There is nothing to close: a trainer leaves its job through `stop_worker`."""
