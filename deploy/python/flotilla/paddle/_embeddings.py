"""Chooses how each of Paddle's embeddings is stored.

A sparse embedding of a job with servers is a table, as is any whose ids have no bound. Any other is
a matrix, which has a value for every id, as in Paddle.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from .. import _native
from .._native import layers
from . import _fleet
from ._accessors import INITIAL_RANGE
from ._missing import expect_defaults
from ._parameters import (
    Assign,
    Uniform,
    attr_of,
    make_parameter,
    native_attr,
    parameter_name,
)
from ._program import Kept, Native, Variable, default_main_program, dtype_name, op, unique_name
from ._shapes import cast


def CountFilterEntry(count_filter: int) -> _native.TableLimits:
    return _native.TableLimits(min_count=count_filter)


def ProbabilityEntry(probability: float) -> _native.TableLimits:
    return _native.TableLimits(probability=probability)


@dataclass
class ShowClickEntry:
    show_name: str
    click_name: str


def make_weight(
    layer: str, size: Sequence[int], attr: Any, is_sparse: bool, dtype: Any = None
) -> Any:
    create: Callable[..., Native] = layers.create_parameter
    if is_sparse and not _fleet.has_servers():
        create = layers.create_embedding_matrix
    elif is_sparse and not isinstance(attr_of(attr).initializer, Assign):
        create = layers.create_embedding_table
    return make_parameter(layer, size, attr, dtype=dtype, create=create)


@op("embedding")
def look_up(ids: Native, weight: Kept, padding_idx: int | None, drops_column: bool) -> Native:
    """Paddle's older layers drop the ids' last dimension if it is 1."""
    ids = layers.squeeze(ids, [-1]) if drops_column and is_column(ids) else ids
    return layers.lookup(weight.value.in_default_program(), ids, padding_idx)


def is_column(ids: Native) -> bool:
    return len(ids.shape) > 1 and ids.shape[-1] == 1


def embedding(
    x: Variable,
    weight: Variable,
    padding_idx: int | None = None,
    sparse: bool = False,
    name: str | None = None,
) -> Any:
    return look_up(x, Kept(weight), padding_idx, False, name=name)


def embedding_layer(drops_column: bool) -> Any:
    def layer(
        input: Variable,
        size: Sequence[int],
        is_sparse: bool = False,
        is_distributed: bool = False,
        padding_idx: int | None = None,
        param_attr: Any = None,
        dtype: Any = "float32",
    ) -> Any:
        name = unique_name.generate("embedding")
        weight = make_weight(name, size, param_attr, is_sparse or is_distributed, dtype)
        return look_up(input, Kept(weight), padding_idx, drops_column, name=name)

    return layer


@op("sparse_embedding")
def look_up_any_id(ids: Native, width: int, **options: Any) -> Native:
    column = ids if is_column(ids) else layers.unsqueeze(ids, [-1])
    return layers.sparse_embedding(cast(column, "int64"), width, **options)


def sparse_embedding(
    input: Variable,
    size: Sequence[int],
    padding_idx: int | None = None,
    is_test: bool = False,
    entry: _native.TableLimits | ShowClickEntry | None = None,
    table_class: str = "MemorySparseTable",
    param_attr: Any = None,
    dtype: Any = "float32",
    slot: int | None = None,
) -> Any:
    expect_defaults("sparse_embedding", is_test=(is_test, False))
    layer, program = unique_name.generate("sparse_embedding"), default_main_program()
    attr, dtype = attr_of(param_attr), dtype_name(dtype)
    name = parameter_name(attr, layer)
    if padding_idx is not None and padding_idx < 0:
        padding_idx += size[0]
    options: dict[str, Any] = {"param_attr": name, "dtype": dtype, "padding_idx": padding_idx}
    if name not in program.vars:
        start = Uniform(-INITIAL_RANGE, INITIAL_RANGE)
        options["param_attr"] = native_attr(attr, name, size, dtype, start)
    if isinstance(entry, ShowClickEntry):
        counted = (program.var(one).native for one in (entry.show_name, entry.click_name))
        options["show_click"] = _native.ShowClick(*counted)
    elif name not in program.vars:
        options["limits"] = entry
    rows = look_up_any_id(input, size[1], name=layer, **options)
    if name not in program.vars:
        table = Variable(program.native.global_block().var(name))
        table.declare = lambda: table.native
    return rows
