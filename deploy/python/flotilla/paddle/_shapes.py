"""The functions of `paddle` that make tensors, and that move their elements."""

import builtins
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._errors import UsageError
from .._native import layers
from ._missing import expect_defaults, refuse
from ._program import Kept, Native, Variable, building, dtype_name, op, unwrapped

__all__ = """
    arange assign broadcast_to cast chunk concat expand expand_as flatten full full_like gather
    index_select ones ones_like reshape shape slice split squeeze stack t tile to_tensor transpose
    tril triu unbind unsqueeze unstack zeros zeros_like
""".split()

Size = int | Native
PAST_ANY_END = 2**31 - 1


def listed(value: Any) -> list[Any]:
    if value is None:
        return []
    return list(value) if isinstance(value, list | tuple | range) else [value]


def sizes_of(x: Native) -> list[Size]:
    return [layers.size(x, axis) for axis in range(len(x.shape))]


def sizes_in(given: Sequence[Size] | Native) -> list[Size]:
    """Takes a list of sizes, or one variable that holds them all."""
    if isinstance(given, Native):
        return [element_of(given, at) for at in range(given.shape[0])]
    sizes = listed(given)
    return [_known_sizes.get(one, one) if isinstance(one, Native) else int(one) for one in sizes]


# For each result of `shape`, the shape that was declared. The engine's names are not unique across
# programs, so the key is the variable itself.
_declared_shapes: dict[Native, tuple[int, ...]] = {}


def element_of(vector: Native, at: int) -> Size:
    known = _declared_shapes.get(vector, (-1,) * vector.shape[0])[at]
    return known if known != -1 else layers.slice(vector, [0], [at], [at + 1])


@op("shape")
def shape(input: Native) -> Native:
    result = layers.shape(input)
    _declared_shapes[result] = input.shape
    return result


@op("fill_constant fill_constant")
def full(shape: Sequence[Size] | Native, fill_value: float | Native, dtype: Any = None) -> Native:
    if isinstance(fill_value, Native):
        return layers.expand(reshape(cast(fill_value, dtype_name(dtype)), []), sizes_in(shape))
    # The engine's op takes a float64, which would round a hashed id.
    if isinstance(fill_value, int) and fill_value != float(fill_value):
        return layers.expand(to_tensor(fill_value, dtype_name(dtype)), sizes_in(shape))
    return layers.fill_constant(sizes_in(shape), dtype_name(dtype), float(fill_value))


@op("fill_constant fill_constant")
def ones(shape: Sequence[Size] | Native, dtype: Any = None) -> Any:
    return full(shape, 1, dtype)


@op("fill_constant fill_constant")
def zeros(shape: Sequence[Size] | Native, dtype: Any = None) -> Any:
    return full(shape, 0, dtype)


@op("full_like")
def full_like(x: Native, fill_value: float, dtype: Any = None) -> Any:
    return full(sizes_of(x), fill_value, dtype or x.dtype)


@op("full_like")
def ones_like(x: Native, dtype: Any = None) -> Any:
    return full_like(x, 1, dtype)


@op("full_like")
def zeros_like(x: Native, dtype: Any = None) -> Any:
    return full_like(x, 0, dtype)


@op("range")
def arange(start: Any = 0, end: Any = None, step: Any = 1, dtype: Any = None) -> Any:
    start, end = (0, start) if end is None else (start, end)
    if not any(isinstance(bound, Native) for bound in (start, end, step)):
        values = np.arange(start, end, step)
        return to_tensor(values, dtype or ("float32" if values.dtype.kind == "f" else "int64"))
    if isinstance(start, Native) or isinstance(step, Native) or (start, step) != (0, 1):
        refuse("arange with a variable for anything but the end of a range from 0")
    return cast(layers.range(end), dtype or "int64")


@op("assign")
def to_tensor(data: Any, dtype: Any = None, place: Any = None, stop_gradient: bool = True) -> Any:
    if isinstance(data, Native):
        return cast(data, dtype or data.dtype)
    values = np.asarray(data)
    is_python_float = values.dtype.kind == "f" and not isinstance(data, np.ndarray)
    name = dtype_name(dtype or ("float32" if is_python_float else values.dtype))
    return layers.constant(values.astype(name), name)


def assign(x: Any, output: Variable | None = None) -> Any:
    if output is None:
        return to_tensor(x)
    value = x if isinstance(x, Variable) else to_tensor(x, output.dtype)
    with building():
        layers.assign(unwrapped(value), output.in_default_program())
    return output


@op("cast")
def cast(x: Native, dtype: Any) -> Native:
    return x if x.dtype == dtype_name(dtype) else layers.cast(x, dtype_name(dtype))


@op("reshape2")
def reshape(x: Native, shape: Sequence[Size] | Native) -> Native:
    return layers.reshape(x, sizes_in(shape))


@op("transpose")
def transpose(x: Native, perm: Sequence[int]) -> Native:
    return layers.transpose(x, [axis + len(perm) if axis < 0 else axis for axis in perm])


@op("t")
def t(input: Native) -> Native:
    return input if len(input.shape) < 2 else layers.transpose(input, [1, 0])


@op("flatten")
def flatten(x: Native, start_axis: int = 0, stop_axis: int = -1) -> Native:
    return layers.flatten(x, start_axis, stop_axis)


@op("squeeze")
def squeeze(x: Native, axis: int | Sequence[int] | None = None) -> Native:
    if not x.shape:
        return x
    # Paddle takes an unknown size that is named for a 1, and so must the run.
    for named in sorted((at % len(x.shape) for at in listed(axis)), reverse=True):
        if x.shape[named] == -1:
            x = layers.reshape(x, [1 if at == named else 0 for at in range(len(x.shape))])
    return layers.squeeze(x, listed(axis))


@op("unsqueeze2")
def unsqueeze(x: Native, axis: int | Sequence[int]) -> Native:
    return layers.unsqueeze(x, listed(axis))


@op("concat")
def concat(x: Sequence[Native] | Native, axis: int = 0) -> Native:
    return layers.concat(listed(x), axis)


@op("stack")
def stack(x: Sequence[Native], axis: int = 0) -> Native:
    return layers.stack(listed(x), axis)


@op("split")
def split(x: Native, num_or_sections: int | Sequence[int], axis: int = 0) -> list[Native]:
    size = x.shape[axis]
    if size == -1 and (isinstance(num_or_sections, int) or -1 in num_or_sections):
        refuse("split of an unknown size into parts of unknown sizes")
    if isinstance(num_or_sections, int):
        return layers.split(x, [size // num_or_sections] * num_or_sections, axis)
    rest = size - sum(num_or_sections) - 1
    return layers.split(x, [rest if part == -1 else part for part in num_or_sections], axis)


@op("split")
def chunk(x: Native, chunks: int, axis: int = 0) -> Any:
    return split(x, chunks, axis)


@op("unbind")
def unbind(input: Native, axis: int = 0) -> list[Native]:
    return [layers.squeeze(part, [axis]) for part in split(input, input.shape[axis], axis)]


@op("unstack")
def unstack(x: Native, axis: int = 0, num: int | None = None) -> Any:
    expect_defaults("unstack", num=(num or x.shape[axis], x.shape[axis]))
    return unbind(x, axis)


@op("slice")
def slice(input: Native, axes: Sequence[int], starts: Sequence[int], ends: Sequence[int]) -> Native:
    if any(isinstance(bound, Native) for bound in (*listed(starts), *listed(ends))):
        refuse("slices whose bounds are variables")
    return layers.slice(input, axes, starts, ends)


@op("expand")
def expand(x: Native, shape: Sequence[Size] | Native) -> Native:
    return layers.expand(x, sizes_in(shape))


broadcast_to = expand


@op("expand_as")
def expand_as(x: Native, y: Native) -> Native:
    return layers.expand(x, sizes_of(y))


@op("tile")
def tile(x: Native, repeat_times: Sequence[Size] | Native) -> Native:
    return layers.tile(x, sizes_in(repeat_times))


@op("gather")
def gather(x: Native, index: Native, axis: int | None = None) -> Native:
    is_column = len(index.shape) == 2 and index.shape[1] == 1
    return layers.gather(x, layers.flatten(index) if is_column else index, axis or 0)


index_select = gather


def where_diagonal(x: Native, compare: Any, diagonal: int) -> Native:
    rows = layers.unsqueeze(layers.range(layers.size(x, -2)), [1])
    is_kept = compare(layers.range(layers.size(x, -1)) - rows, full([], diagonal, "int64"))
    return layers.where(is_kept, x, full([], 0, x.dtype))


@op("tril")
def tril(x: Native, diagonal: int = 0) -> Native:
    return where_diagonal(x, layers.less_equal, diagonal)


@op("triu")
def triu(x: Native, diagonal: int = 0) -> Native:
    return where_diagonal(x, layers.greater_equal, diagonal)


@op(lambda x, key: f"{x.name.replace(' ', '_').replace(':', '_')}_slice")
def index(x: Native, key: Kept) -> Any:
    """Takes integers, slices, None, an ellipsis, and at most one variable or list of positions."""
    items = key.value if isinstance(key.value, tuple) else (key.value,)
    taking = sum(item is not None and item is not Ellipsis for item in items)
    if taking > len(x.shape):
        raise IndexError(f"{taking} indices are too many for the shape {list(x.shape)}")
    if sum(isinstance(item, Variable | list) for item in items) > 1:
        refuse("indexing by several variables or lists at once")
    axis, skipped = 0, len(x.shape) - taking
    for item in items:
        if item is Ellipsis:
            axis += skipped
            continue
        rank = len(x.shape)
        x = index_one_axis(x, axis, unwrapped(item))
        axis += len(x.shape) - rank + (item is not None)
    return x


def index_one_axis(x: Native, axis: int, item: Any) -> Any:
    if item is None:
        return layers.unsqueeze(x, [axis])
    size = x.shape[axis]
    if isinstance(item, int):
        if size != -1 and not -size <= item < size:
            raise IndexError(f"the index {item} is outside a dimension of {size}")
        if x in _declared_shapes and isinstance(known := element_of(x, item % size), int):
            return known_size(known)
        part = layers.slice(x, [axis], [item], [item + 1 or PAST_ANY_END], [axis])
        return layers.reshape(part, []) if len(x.shape) == 1 else part
    if not isinstance(item, builtins.slice):
        positions = item if isinstance(item, Native) else to_tensor(item)
        if positions.dtype == "bool":
            refuse("indexing by a mask")
        return layers.gather(x, positions, axis)
    if item == builtins.slice(None):
        return x
    if any(isinstance(bound, Variable) for bound in (item.start, item.stop, item.step)):
        refuse("slices whose bounds are variables")
    if item.step in (None, 1):
        end = PAST_ANY_END if item.stop is None else item.stop
        return layers.slice(x, [axis], [item.start or 0], [end])
    if size == -1:
        raise UsageError("a slice with a step needs a dimension whose size is known")
    return layers.gather(x, to_tensor(np.arange(size)[item]), axis)


# The constants that stand for sizes that were declared, with their values.
_known_sizes: dict[Native, int] = {}


def known_size(size: int) -> Native:
    constant = layers.fill_constant([], "int32", size)
    _known_sizes[constant] = size
    return constant
