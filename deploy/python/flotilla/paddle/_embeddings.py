"""Chooses how each of Paddle's embeddings is stored.

A sparse embedding of a job with servers is a table, as is any whose ids have no bound. Any other is
a matrix, which has a value for every id, as in Paddle.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from .. import _native
from .._native import layers
from . import _fleet
from ._missing import expect_defaults, warn
from ._parameters import (
    Assign,
    Initializer,
    Uniform,
    XavierUniform,
    attr_of,
    make_parameter,
    native_attr,
    parameter_name,
)
from ._program import Native, Variable, default_main_program, dtype_name, op, unique_name


def CountFilterEntry(count_filter: int) -> _native.TableLimits:
    return _native.TableLimits(min_count=count_filter)


def ProbabilityEntry(probability: float) -> _native.TableLimits:
    return _native.TableLimits(probability=probability)


@dataclass
class ShowClickEntry:
    show_name: str
    click_name: str


class Table:
    """The engine declares a table with its first look-up, so until then this holds its options."""

    def __init__(
        self, layer: str, size: Sequence[int], attr: Any, dtype: Any, default: Initializer
    ) -> None:
        given = attr_of(attr)
        self.name = parameter_name(given, layer)
        self.shape = tuple(size)
        self.dtype = dtype_name(dtype)
        self.attr = native_attr(given, self.name, size, self.dtype, default)
        self.limits: _native.TableLimits | None = None
        self.is_bounded = True

    def read(self, ids: Native, padding_idx: int | None) -> Native:
        """Takes ids whose last dimension is 1, and returns rows in its place."""
        program = default_main_program()
        is_new = self.name not in program.vars
        options: dict[str, Any] = {"dtype": self.dtype, "padding_idx": padding_idx}
        options |= (
            {"param_attr": self.attr, "limits": self.limits}
            if is_new
            else {"param_attr": self.name}
        )
        ids = ids if ids.dtype == "int64" else layers.cast(ids, "int64")
        if self.is_bounded:
            rows = layers.embedding(ids, self.shape, **options)
        else:
            rows = layers.sparse_embedding(ids, self.shape[1], **options)
        if is_new:
            table = Variable(program.native.global_block().var(self.name))
            table.height = self.shape[0] if self.is_bounded else None
            table.declare = lambda: table.native
        return rows


def make_weight(
    layer: str, size: Sequence[int], attr: Any, is_sparse: bool, dtype: Any = None
) -> Any:
    if is_sparse and _fleet.has_servers() and not isinstance(attr_of(attr).initializer, Assign):
        return Table(layer, size, attr, dtype, XavierUniform())
    has_rows = is_sparse and not _fleet.has_servers()
    create = layers.create_embedding_matrix if has_rows else layers.create_parameter
    return make_parameter(layer, size, attr, dtype=dtype, create=create)


@op("embedding")
def embedding(
    x: Native, weight: Native | Table, padding_idx: int | None = None, sparse: bool = False
) -> Native:
    if isinstance(weight, Table):
        return weight.read(layers.unsqueeze(x, [-1]), padding_idx)
    return layers.lookup(weight, x, padding_idx)


@op("embedding")
def embedding_of_columns(x: Native, weight: Native | Table, padding_idx: int | None) -> Native:
    """Drops the ids' last dimension if it is 1, as Paddle's older layers do."""
    is_column = len(x.shape) > 1 and x.shape[-1] == 1
    if isinstance(weight, Table):
        return weight.read(x if is_column else layers.unsqueeze(x, [-1]), padding_idx)
    return layers.lookup(weight, layers.squeeze(x, [-1]) if is_column else x, padding_idx)


def embedding_layer(look_up: Any) -> Any:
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
        return look_up(input, weight, padding_idx, name=name)

    return layer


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
    name = unique_name.generate("sparse_embedding")
    # Paddle's servers start rows in this range, whatever the table's size.
    table = Table(name, size, param_attr, dtype, Uniform(-1e-4, 1e-4))
    table.is_bounded = False
    if isinstance(entry, ShowClickEntry):
        warn("Flotilla keeps no shows and clicks, so this ShowClickEntry has no effect")
    else:
        table.limits = entry
    if padding_idx is not None and padding_idx < 0:
        padding_idx += size[0]
    return embedding_of_columns(input, table, padding_idx, name=name)
