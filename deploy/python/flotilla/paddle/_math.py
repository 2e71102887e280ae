"""The arithmetic, comparisons and reductions of `paddle`."""

import builtins
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._errors import UsageError
from .._native import layers
from ._missing import expect_defaults, refuse
from ._program import Native, op
from ._shapes import cast, full, listed, sizes_of, to_tensor, unbind

__all__ = """
    abs add add_n argmax argmin bmm clip divide dot einsum equal exp floor greater_equal
    greater_than less_equal less_than log log1p logical_and logical_not logical_or matmul max
    maximum mean min minimum mm multiply neg norm not_equal pow prod reciprocal rsqrt scale sign
    sqrt square subtract sum tanh topk where
""".split()

Axes = int | Sequence[int] | None


def is_float(x: Native) -> bool:
    return x.dtype.startswith("float")


def like(value: Any, other: Any) -> Any:
    """Makes a number or an array a variable of the other operand's type."""
    if isinstance(value, Native):
        return value
    dtype = other.dtype if isinstance(other, Native) else None
    return full([], value, dtype) if np.ndim(value) == 0 else to_tensor(value, dtype)


def unary(kind: str, layer: Callable[[Native], Native]) -> Callable[..., Any]:
    return op(kind)(lambda x: layer(x))


def binary(kind: str, layer: Callable[[Native, Native], Native]) -> Callable[..., Any]:
    return op(kind)(lambda x, y: layer(like(x, y), like(y, x)))


def quotient(x: Native, y: Native) -> Native:
    """Rounds a quotient of integers towards zero, as Paddle's op does."""
    return x / y if is_float(x) else layers.cast(cast(x, "float64") / cast(y, "float64"), x.dtype)


abs = unary("abs", layers.abs)
exp = unary("exp", layers.exp)
floor = unary("floor", layers.floor)
log = unary("log", layers.log)
log1p = unary("log1p", layers.log1p)
logical_not = unary("logical_not", layers.logical_not)
neg = unary("scale", lambda x: -x)
reciprocal = unary("reciprocal", layers.reciprocal)
rsqrt = unary("rsqrt", lambda x: layers.reciprocal(layers.sqrt(x)))
sign = unary("sign", lambda x: layers.cast(x > 0, x.dtype) - layers.cast(x < 0, x.dtype))
sqrt = unary("sqrt", layers.sqrt)
square = unary("square", lambda x: layers.square(x) if is_float(x) else x * x)
tanh = unary("tanh", layers.tanh)

add = binary("elementwise_add", layers.elementwise_add)
subtract = binary("elementwise_sub", layers.elementwise_sub)
multiply = binary("elementwise_mul", layers.elementwise_mul)
divide = binary("elementwise_div", quotient)
maximum = binary("elementwise_max", layers.elementwise_max)
minimum = binary("elementwise_min", layers.elementwise_min)
pow = op(lambda x, y: "pow" if isinstance(y, int | float) else "elementwise_pow")(
    lambda x, y: layers.elementwise_pow(x, like(y, x))
)
equal = binary("equal", layers.equal)
not_equal = binary("not_equal", layers.not_equal)
less_than = binary("less_than", layers.less_than)
less_equal = binary("less_equal", layers.less_equal)
greater_than = binary("greater_than", layers.greater_than)
greater_equal = binary("greater_equal", layers.greater_equal)
logical_and = binary("logical_and", layers.logical_and)
logical_or = binary("logical_or", layers.logical_or)


@op("where")
def where(condition: Native, x: Any = None, y: Any = None) -> Native:
    if x is None or y is None:
        refuse("where without both x and y")
    return layers.where(condition, like(x, y), like(y, x))


@op("add_n")
def add_n(inputs: Sequence[Native] | Native) -> Native:
    terms = listed(inputs)
    return layers.sum(terms) if is_float(terms[0]) else functools.reduce(add, terms)


@op("scale")
def scale(
    x: Native, scale: Any = 1.0, bias: float = 0.0, bias_after_scale: bool = True, act: None = None
) -> Any:
    expect_defaults("scale", act=(act, None))
    if isinstance(scale, Native):
        return x * scale + bias if bias_after_scale else (x + bias) * scale
    shift = bias if bias_after_scale else bias * scale
    return layers.scale(x, scale, shift) if is_float(x) else x * int(scale) + int(shift)


@op("clip")
def clip(x: Native, min: Any = None, max: Any = None) -> Any:
    if is_float(x) and not isinstance(min, Native) and not isinstance(max, Native):
        largest = float(np.finfo(x.dtype).max)
        return layers.clip(x, -largest if min is None else min, largest if max is None else max)
    x = x if min is None else maximum(x, min)
    return x if max is None else minimum(x, max)


def reduction(layer: Callable[..., Native], x: Native, axis: Axes, keepdim: bool) -> Native:
    """The engine's reductions give a single number the shape [1], and Paddle's give it none."""
    if not x.shape:
        return x
    if any(not -len(x.shape) <= at < len(x.shape) for at in listed(axis)):
        raise UsageError(f"the axis {axis} is outside the shape {list(x.shape)}")
    axes = {at % len(x.shape) for at in listed(axis)} or range(len(x.shape))
    result = layer(x, sorted(axes), keepdim)
    return layers.reshape(result, []) if len(axes) == len(x.shape) and not keepdim else result


@op("sum")
def sum(x: Native, axis: Axes = None, dtype: Any = None, keepdim: bool = False) -> Any:
    x = cast(x, dtype or (x.dtype if is_float(x) else "int64"))
    return reduction(layers.reduce_sum, x, axis, keepdim)


@op("mean")
def mean(x: Native, axis: Axes = None, keepdim: bool = False) -> Native:
    return reduction(layers.reduce_mean, x, axis, keepdim)


@op("top_k_v2")
def topk(
    x: Native, k: int, axis: int | None = None, largest: bool = True, sorted: bool = True
) -> tuple[Native, Native]:
    order = list(range(len(x.shape)))
    at = -1 if axis is None else axis
    order[at], order[-1] = order[-1], order[at]

    def swapped(tensor: Native) -> Native:
        return tensor if order[-1] == len(order) - 1 else layers.transpose(tensor, order)

    def reversed_order(numbers: Native) -> Native:
        return numbers if largest else -numbers if is_float(x) else -1 - numbers

    values, indices = layers.topk(reversed_order(swapped(x)), k)
    return swapped(reversed_order(values)), swapped(indices)


def along_each_axis(reduce_one: Callable[[Native, int], Native]) -> Callable[..., Native]:
    """Makes a reduction from a function that brings one axis to a size of 1."""

    def layer(x: Native, axes: list[int], keepdim: bool) -> Native:
        x = functools.reduce(reduce_one, axes, x)
        return x if keepdim else layers.squeeze(x, axes)

    return layer


@op("max")
def max(x: Native, axis: Axes = None, keepdim: bool = False) -> Native:
    return reduction(along_each_axis(lambda y, at: topk(y, 1, at)[0]), x, axis, keepdim)


@op("min")
def min(x: Native, axis: Axes = None, keepdim: bool = False) -> Native:
    return reduction(along_each_axis(lambda y, at: topk(y, 1, at, False)[0]), x, axis, keepdim)


@op("reduce_prod")
def prod(x: Native, axis: Axes = None, keepdim: bool = False, dtype: Any = None) -> Native:
    def along(y: Native, at: int) -> Native:
        return layers.unsqueeze(functools.reduce(multiply, unbind(y, at)), [at])

    return reduction(along_each_axis(along), cast(x, dtype or x.dtype), axis, keepdim)


def position_of_extreme(kind: str, largest: bool) -> Callable[..., Any]:
    def find(
        x: Native, axis: int | None = None, keepdim: bool = False, dtype: Any = "int64"
    ) -> Any:
        found = topk(layers.flatten(x) if axis is None else x, 1, axis, largest)[1]
        if axis is None:
            return cast(layers.reshape(found, [1] * len(x.shape) if keepdim else []), dtype)
        return cast(found if keepdim else layers.squeeze(found, [axis]), dtype)

    return op(kind)(find)


argmax = position_of_extreme("argmax", largest=True)
argmin = position_of_extreme("argmin", largest=False)


@op("p_norm")
def norm(x: Native, p: float | str = "fro", axis: Axes = None, keepdim: bool = False) -> Any:
    if p in ("fro", 2):
        squares = sum(layers.square(x), axis, keepdim=keepdim)
        # The root has no gradient at 0, where Paddle's norm has a gradient of 0.
        return layers.sqrt(maximum(squares, float(np.finfo(x.dtype).tiny)))
    if isinstance(p, str) or not 0 < p < np.inf:
        refuse(f"norm with p={p!r}")
    return sum(layers.abs(x) ** p, axis, keepdim=keepdim) ** (1 / p)


@op("matmul_v2")
def matmul(x: Native, y: Native, transpose_x: bool = False, transpose_y: bool = False) -> Any:
    if len(x.shape) == 1:
        return layers.squeeze(
            matmul(layers.unsqueeze(x, [0]), y, False, transpose_y),
            [-builtins.min(len(y.shape), 2)],
        )
    if len(y.shape) == 1:
        return layers.squeeze(matmul(x, layers.unsqueeze(y, [1]), transpose_x), [-1])
    # The engine repeats an operand only if that is a plain matrix.
    if len(x.shape) > 2 and len(y.shape) > 2:
        x, y = with_batch_of(x, y), with_batch_of(y, x)
    return layers.matmul(x, y, transpose_x=transpose_x, transpose_y=transpose_y)


def with_batch_of(x: Native, other: Native) -> Native:
    while len(x.shape) < len(other.shape):
        x = layers.unsqueeze(x, [0])
    axes = range(-len(other.shape), -2)
    repeated = [at for at in axes if x.shape[at] == 1 and other.shape[at] != 1]
    if not repeated:
        return x
    sizes = sizes_of(other)
    return layers.expand(x, [sizes[at] if at in repeated else -1 for at in range(-len(x.shape), 0)])


bmm = binary("bmm", matmul)
mm = op("mm")(lambda input, mat2: matmul(input, mat2))
dot = binary("dot", lambda x, y: sum(x * y, -1))


@op("einsum")
def einsum(equation: str, *operands: Native) -> Any:
    inputs, arrow, output = equation.replace(" ", "").partition("->")
    terms = inputs.split(",")
    if "." in equation or any(len(set(term)) < len(term) for term in terms):
        refuse("einsum with an ellipsis, or with a letter twice in one operand")
    if [len(term) for term in terms] != [len(operand.shape) for operand in operands]:
        raise UsageError(f"the equation {equation!r} does not fit its operands' ranks")
    letters = sorted(set("".join(terms)))
    if not arrow:
        output = "".join(letter for letter in letters if inputs.count(letter) == 1)
    order = [*output, *(letter for letter in letters if letter not in output)]

    def aligned(term: str, operand: Native) -> Native:
        moved = layers.transpose(operand, [term.index(one) for one in order if one in term])
        return layers.unsqueeze(moved, [at for at, one in enumerate(order) if one not in term])

    product = functools.reduce(multiply, map(aligned, terms, operands))
    summed = list(range(len(output), len(order)))
    return sum(product, summed) if summed else product
