"""Paddle's programs and variables, each of which wraps one of the engine's.

Parameters, inputs and counters have the same names in both. A result has Paddle's name here, and
in the engine the name of whichever op came last in computing it.
"""

import functools
import inspect
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import _native
from .._errors import UsageError
from .._native import layers
from ._missing import lack_of

Native = _native.Variable


class UniqueNames:
    """Counts names across the process, as paddle.utils.unique_name does."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self.prefix = ""

    def generate(self, key: str) -> str:
        self.counts[key] += 1
        return f"{self.prefix}{key}_{self.counts[key] - 1}"

    @contextmanager
    def guard(self, new_generator: str | None = None) -> Iterator[None]:
        before = self.counts, self.prefix
        self.counts, self.prefix = Counter(), new_generator or ""
        try:
            with _native.unique_name_guard():
                yield
        finally:
            self.counts, self.prefix = before


unique_name = UniqueNames()


def dtype_name(dtype: Any) -> str:
    return "float32" if dtype is None else np.dtype(dtype).name


class Variable:
    """A variable of a program. `_methods.py` gives it its operators and methods."""

    # NumPy's numbers then leave an operator to the variable.
    __array_ufunc__ = None

    def __init__(self, native: Native, name: str | None = None) -> None:
        self.native = native
        self.name = name or native.name
        self.program = default_main_program()
        self.program.vars[self.name] = self
        # It is set for a parameter, and declares it in the default program.
        self.declare: Callable[[], Native] | None = None
        # It is set for a table that stands for a matrix.
        self.height: Any = native.attrs.get("matrix_height") if native.is_table else None

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.height, *self.native.shape[1:]) if self.height else self.native.shape

    @property
    def dtype(self) -> str:
        return self.native.dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def lod_level(self) -> int:
        return self.native.lod_level

    @property
    def persistable(self) -> bool:
        return self.native.persistable

    @property
    def block(self) -> "Program":
        return self.program

    @property
    def stop_gradient(self) -> bool:
        return self.native.stop_gradient

    @stop_gradient.setter
    def stop_gradient(self, stop: bool) -> None:
        self.native.stop_gradient = bool(stop)

    @property
    def trainable(self) -> bool:
        return not self.stop_gradient

    @trainable.setter
    def trainable(self, is_trained: bool) -> None:
        self.stop_gradient = not is_trained

    def in_default_program(self) -> Native:
        """A layer that was made under one program may be called under another."""
        program = default_main_program()
        if program is self.program or self.declare is None:
            return self.native
        if self.name not in program.vars:
            with _native.program_guard(program.native, _native.Program()):
                twin = Variable(self.declare())
            twin.declare = self.declare
        return program.vars[self.name].native

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(lack_of(f"Variable.{name}"))

    def __repr__(self) -> str:
        return f"var {self.name}: {self.dtype}{list(self.shape)}"


class Program:
    """A program, which also stands for its only block."""

    seed_of_new_programs = 0

    def __init__(self, native: _native.Program | None = None) -> None:
        self.native = native or _native.Program()
        if native is None:
            self.native.random_seed = Program.seed_of_new_programs
        self.vars: dict[str, Variable] = {}
        # What a trainer runs in this program's place, once a Fleet has split it.
        self.transpiled: _native.Program | None = None
        self._fleet_opt: dict[str, Any] | None = None
        # A loaded model has its parameters in a scope of its own.
        self.scope: _native.Scope | None = None
        # The program that initialises its variables.
        self.startup: Program | None = None
        # Each is called with the scope before a run, and returns what it has to feed.
        self.feeders: list[Callable[[_native.Scope], dict[str, Any]]] = []

    @property
    def random_seed(self) -> int:
        return self.native.random_seed

    @random_seed.setter
    def random_seed(self, seed: int) -> None:
        self.native.random_seed = seed % 2**64

    def global_block(self) -> "Program":
        return self

    def current_block(self) -> "Program":
        return self

    def has_var(self, name: str) -> bool:
        return name in self.vars

    def var(self, name: str) -> Variable:
        if name not in self.vars:
            raise UsageError(f"the program has no variable {name!r}")
        return self.vars[name]

    def list_vars(self) -> list[Variable]:
        return list(self.vars.values())

    def all_parameters(self) -> list[Variable]:
        return [variable for variable in self.vars.values() if variable.declare]

    def clone(self, for_test: bool = False) -> "Program":
        copy = Program(self.native.clone(for_test))
        copy.startup = self.startup
        copy.feeders = list(self.feeders)
        if not for_test:
            copy.transpiled, copy._fleet_opt = self.transpiled, self._fleet_opt
        block = copy.native.global_block()
        with program_guard(copy):
            for name, variable in self.vars.items():
                if block.has_var(variable.native.name):
                    twin = Variable(block.var(variable.native.name), name)
                    twin.declare = variable.declare
        return copy

    def _prune(self, targets: object) -> "Program":
        """A run computes only what it fetches, so this need only drop the training."""
        return self.clone(for_test=True)

    def __str__(self) -> str:
        return str(self.transpiled or self.native)


# Scripts keep one pair of default programs for the whole process.
_defaults = [Program(), Program()]


def default_main_program() -> Program:
    return _defaults[0]


def default_startup_program() -> Program:
    return _defaults[1]


@contextmanager
def program_guard(main_program: Program, startup_program: Program | None = None) -> Iterator[None]:
    before = list(_defaults)
    _defaults[:] = main_program, startup_program or before[1]
    try:
        yield
    finally:
        _defaults[:] = before


@contextmanager
def building() -> Iterator[None]:
    """Points the engine's layers at the default programs."""
    main, startup = _defaults
    main.startup = main.startup or startup
    with _native.program_guard(main.native, startup.native):
        yield


def seed(value: int) -> None:
    Program.seed_of_new_programs = value % 2**64
    for program in _defaults:
        program.random_seed = value


def unwrapped(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [unwrapped(item) for item in value]
    if isinstance(value, np.generic):
        return value.item()
    if not isinstance(value, Variable):
        return value
    native = value.in_default_program()
    # The engine lets only look-ups read a sparse embedding, so any other op gets all its rows.
    if value.declare and (value.height or "row_gradients" in native.attrs):
        return layers.all_rows(native)
    return native


@dataclass
class Kept:
    """Hands an argument to an `op` as it is."""

    value: Any


# The results of these ops have no ".tmp_<i>" in their names.
PLAINLY_NAMED = {"tmp", *(f"elementwise_{one}" for one in "add sub mul div max min".split())}

_open_ops: list[object] = []


def result_names(kinds: str, count: int, name: str | None) -> list[str]:
    *inner, last = kinds.split()
    for kind in inner:
        unique_name.generate(kind.partition(":")[0])
    kind, _, first = last.partition(":")
    prefix = name or unique_name.generate(kind)
    if kind in PLAINLY_NAMED or "_slice" in kind:
        return [prefix]
    return [f"{prefix}.tmp_{int(first or 0) + i}" for i in range(count)]


def op(kinds: str | Callable[..., str]) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Makes one of Paddle's functions from one that takes and returns the engine's variables.

    `kinds` lists the ops whose names Paddle counts for the call, or works that list out from the
    arguments, by keyword. The last names the results: "fc:1" gives "fc_<n>.tmp_1" and so on. One
    such function may call another, which then returns the engine's variables and takes no name.
    """

    def decorate(build: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(build)
        def call(*args: Any, name: str | None = None, **kwargs: Any) -> Any:
            if _open_ops:
                return build(*args, **kwargs)
            _open_ops.append(build)
            try:
                with building():
                    given = {keyword: unwrapped(value) for keyword, value in kwargs.items()}
                    inputs = unwrapped(args)
                    built = build(*inputs, **given)
                    results = list(built) if isinstance(built, list | tuple) else [built]
                    # Stopping a result's gradient must not stop that of an input.
                    is_input = {id(value) for value in (*inputs, *given.values())}
                    results = [layers.identity(x) if id(x) in is_input else x for x in results]
            finally:
                _open_ops.pop()
            counted = kinds
            if not isinstance(counted, str):
                counted = counted(**inspect.signature(build).bind(*args, **kwargs).arguments)
            named = list(map(Variable, results, result_names(counted, len(results), name)))
            return type(built)(named) if isinstance(built, list | tuple) else named[0]

        return call

    return decorate


def names_in(*sources: object) -> dict[str, Any]:
    """Returns what these modules list in `__all__`."""
    return {name: getattr(source, name) for source in sources for name in vars(source)["__all__"]}
