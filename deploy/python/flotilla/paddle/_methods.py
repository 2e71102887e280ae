"""Gives a Variable its operators, and Paddle's functions as its methods."""

import operator
from collections.abc import Callable
from typing import Any

from .._native import layers
from . import _math, _shapes
from ._program import Kept, Native, Variable, names_in, op

# These do not take a variable first, or their names are a Variable's attributes.
NOT_METHODS = "add_n arange concat einsum full ones shape stack to_tensor zeros".split()

ARITHMETIC = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "truediv": operator.truediv,
    "pow": operator.pow,
    "matmul": _math.matmul,
}
COMPARISONS = {
    "eq": layers.equal,
    "ne": layers.not_equal,
    "lt": layers.less_than,
    "le": layers.less_equal,
    "gt": layers.greater_than,
    "ge": layers.greater_equal,
    "and": layers.logical_and,
    "or": layers.logical_or,
}


def arithmetic(combine: Callable[[Any, Any], Any], is_reflected: bool) -> Callable[..., Any]:
    """As in Paddle, the result has the variable's own type, unless that cannot hold it."""

    def build(x: Native, other: Any) -> Any:
        if not _math.is_float(x) and (isinstance(other, float) or combine is operator.truediv):
            x = _shapes.cast(x, "float32")
        if x.dtype == "bool":
            x = _shapes.cast(x, other.dtype if isinstance(other, Native) else "int64")
        if combine is operator.pow or not isinstance(other, int | float):
            other = _shapes.cast(_math.like(other, x), x.dtype)
        return combine(other, x) if is_reflected else combine(x, other)

    return op("tmp")(build)


def comparison(compare: Callable[[Native, Native], Native]) -> Callable[..., Any]:
    def build(x: Native, other: Any) -> Native:
        if isinstance(other, float) and not _math.is_float(x):
            x = _shapes.cast(x, "float64")
        return compare(x, _shapes.cast(_math.like(other, x), x.dtype))

    compute = op("tmp")(build)
    # Scripts also write `variable == None`.
    return lambda x, other: NotImplemented if isinstance(other, str | None) else compute(x, other)


@op("detach")
def detach(x: Native) -> Native:
    copy = layers.identity(x)
    copy.stop_gradient = True
    return copy


def add_methods() -> None:
    methods = {name: f for name, f in names_in(_math, _shapes).items() if name not in NOT_METHODS}
    for name, combine in ARITHMETIC.items():
        methods[f"__{name}__"] = arithmetic(combine, is_reflected=False)
        methods[f"__r{name}__"] = arithmetic(combine, is_reflected=True)
    methods |= {f"__{name}__": comparison(compare) for name, compare in COMPARISONS.items()}
    methods |= {
        "__neg__": op("tmp")(_math.neg),
        "__invert__": _math.logical_not,
        "__getitem__": lambda x, key: _shapes.index(x, Kept(key)),
        "astype": op("tmp")(_shapes.cast),
        "clone": _shapes.assign,
        "detach": detach,
        "dim": lambda x: x.ndim,
    }
    for name, method in methods.items():
        setattr(Variable, name, method)
