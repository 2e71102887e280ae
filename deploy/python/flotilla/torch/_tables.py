"""A table, from its description until its rows have a place."""

import itertools
import weakref
from dataclasses import dataclass, field
from typing import Any, NoReturn

import numpy as np
import numpy.typing as npt
import torch
from torch import nn

from .. import _native
from .._errors import UsageError

Ids = npt.NDArray[np.int64]

USUAL_OPTIMIZER = _native.Adagrad()
ELEMENTS_AT_ONCE = 1 << 20

# A compiled graph can hold a table's number, but not the table.
tables_by_number: "weakref.WeakValueDictionary[int, Table]" = weakref.WeakValueDictionary()
_numbers = itertools.count()


@dataclass(frozen=True)
class TableOptions:
    """How a table is trained, how its rows start, and which ids get one."""

    optimizer: _native.Optimizer | None = None
    initializer: _native.Initializer | None = None
    limits: _native.TableLimits | None = None


@dataclass(eq=False)
class Connection:
    """The client of the tables that were opened together."""

    fleet: _native.Fleet
    client: _native.TableClient
    has_gradients: bool = False
    tables: "weakref.WeakSet[Table]" = field(default_factory=weakref.WeakSet)


class Table:
    """The rows of one module, or of several that are tied.

    It only describes them until the job opens it, which its first use does.
    """

    def __init__(self, width: int, dtype: torch.dtype, options: TableOptions) -> None:
        self.width = width
        self.dtype = torch.float64 if dtype == torch.float64 else torch.float32
        self.options = options
        self.name = ""
        self.number = next(_numbers)
        tables_by_number[self.number] = self
        self.modules: weakref.WeakSet[nn.Module] = weakref.WeakSet()
        self.connection: Connection | None = None
        # The rows of the ids from 0 on, which the table is given once it is open.
        self.first_rows: torch.Tensor | None = None
        # A padding id that reads as zeros, whatever its row would start as.
        self.zero_id: int | None = None

    @property
    def is_training(self) -> bool:
        return any(module.training for module in self.modules)

    @property
    def client(self) -> _native.TableClient:
        assert self.connection is not None
        return self.connection.client

    def spec(self) -> _native.TableSpec:
        return _native.TableSpec(
            self.name,
            self.width,
            dtype=str(self.dtype).removeprefix("torch."),
            initializer=self.options.initializer,
            limits=self.options.limits,
        )

    def set_rows(self, ids: torch.Tensor | None, rows: torch.Tensor) -> None:
        """Without `ids`, the rows are those of the ids from 0 on."""
        count = max(ELEMENTS_AT_ONCE // self.width, 1)
        for first in range(0, len(rows), count):
            part = rows[first : first + count].detach().to("cpu", self.dtype)
            own = torch.arange(first, first + len(part)) if ids is None else ids[first:][:count]
            self.client.set_rows(self.name, ids_of(own), part.numpy())

    def note_padding(self) -> None:
        """Sets `zero_id`. As in PyTorch, a padding row that was given a value keeps it."""
        paddings = {module.padding_idx for module in self.modules}
        padding = paddings.pop() if len(paddings) == 1 else None
        self.zero_id = None
        if isinstance(padding, int):
            row = self.client.look_up(self.name, np.array([padding]), is_training=False)
            self.zero_id = None if row.any() else padding

    def __deepcopy__(self, memo: dict[int, Any]) -> "Table":
        if self.connection is not None:
            raise UsageError("a table that is in use cannot be copied; see ft.to_torch")
        copy = Table(self.width, self.dtype, self.options)
        copy.name, copy.first_rows = self.name, self.first_rows
        return copy

    def __reduce__(self) -> NoReturn:
        raise UsageError("a table cannot be pickled; see ft.save and ft.to_torch")


def unopened_tables() -> list[Table]:
    """Returns them in the order in which they were made."""
    return [table for table in tables_by_number.values() if table.connection is None]


def open_tables(tables: list[Table], connection: Connection, **checkpoint_options: Any) -> None:
    """Gives the tables distinct names, and has the client make them."""
    groups: dict[int, tuple[_native.Optimizer, list[_native.TableSpec]]] = {}
    names: set[str] = set()
    for table in tables:
        stem = table.name or "table"
        others = (f"{stem}#{number}" for number in itertools.count(2))
        table.name = next(name for name in itertools.chain([stem], others) if name not in names)
        names.add(table.name)
        optimizer = table.options.optimizer or USUAL_OPTIMIZER
        groups.setdefault(id(optimizer), (optimizer, []))[1].append(table.spec())
    connection.client.open(list(groups.values()), seed=torch.initial_seed(), **checkpoint_options)
    for table in tables:
        table.connection = connection
        connection.tables.add(table)


def ids_of(tensor: torch.Tensor) -> Ids:
    """Returns the ids as a row-major array of the same shape, which may share their memory."""
    if tensor.dtype == torch.uint64:
        tensor = tensor.view(torch.int64)
    elif tensor.dtype != torch.int64:
        if tensor.is_floating_point() or tensor.dtype == torch.bool:
            raise UsageError(f"ids and offsets must be integers, and these are {tensor.dtype}")
        tensor = tensor.long()
    ids: Ids = tensor.cpu().contiguous().numpy()
    return ids
