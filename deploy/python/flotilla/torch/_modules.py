"""The modules that take the place of nn.Embedding and nn.EmbeddingBag."""

from collections.abc import Callable
from typing import Any, Self

import torch
from torch import nn

from .. import _native
from .._errors import UsageError
from ._job import current_job, opened
from ._look_up import look_up
from ._tables import Table, TableOptions

MODES = ("sum", "mean", "max")


class TableModule(nn.Module):
    """What the two modules share. The table is no parameter, and is not in the `state_dict`."""

    def __init__(self, table: Table, padding_idx: int | None, dtype: torch.dtype) -> None:
        super().__init__()
        self.embedding_dim = table.width
        self.padding_idx = padding_idx
        # A converted module remembers its size, but takes any id.
        self.num_embeddings: int | None = None
        self.output_dtype = dtype
        self.anchor = torch.zeros(table.width, dtype=table.dtype, device="cpu", requires_grad=True)
        self.use_table(table)

    def use_table(self, table: Table) -> None:
        """Ties this module to the others that have the table."""
        self.table, self.table_number = table, table.number
        table.modules.add(self)

    def row_count(self) -> int:
        """Returns how many ids have a row."""
        connection = opened(self.table).connection
        assert connection is not None
        with current_job().trainers.lock:
            return connection.fleet.table_sizes()[self.table.name]

    def set_rows(self, ids: torch.Tensor, rows: torch.Tensor) -> None:
        """Gives each id its row, whatever the limits would admit. Every trainer gives the same."""
        if ids.dim() != 1 or rows.shape != (len(ids), self.embedding_dim):
            raise UsageError(f"n ids need rows of shape (n, {self.embedding_dim})")
        opened(self.table).set_rows(ids, rows)
        self.table.note_padding()

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Freezes or thaws the table's use by this module."""
        self.anchor.requires_grad_(requires_grad)
        return self

    def _rows(self, ids: torch.Tensor, offsets: torch.Tensor | None = None) -> torch.Tensor:
        rows = look_up(
            self.anchor, ids, offsets, self.table_number, self.padding_idx, self.training
        )
        return rows.to(self.output_dtype)

    # This is how `half`, `double` and `to` reach a module. The result's device is that of the ids.
    def _apply(self, fn: Callable[[torch.Tensor], torch.Tensor], recurse: bool = True) -> Self:
        self.output_dtype = fn(torch.empty(0, dtype=self.output_dtype, device="cpu")).dtype
        return self

    # A plain model's state_dict has the rows of the ids from 0 on.
    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *rest: Any) -> None:
        weight = state.pop(prefix + "weight", None)
        super()._load_from_state_dict(state, prefix, *rest)
        if weight is None:
            return
        if weight.shape[1:] != (self.embedding_dim,):
            raise UsageError(
                f"{prefix}weight is {tuple(weight.shape)}, not {self.embedding_dim} wide"
            )
        if self.table.connection is None:
            self.table.first_rows = weight
        else:
            self.set_rows(torch.arange(len(weight)), weight)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self.use_table(self.table)

    def __getattr__(self, name: str) -> Any:
        if name == "weight":
            raise AttributeError(
                "a Flotilla table has no weight matrix; call the module with ids, or name it in "
                "ft.convert's `exclude` to leave it in PyTorch"
            )
        return super().__getattr__(name)

    def extra_repr(self) -> str:
        padding = "" if self.padding_idx is None else f", padding_idx={self.padding_idx}"
        return f"{self.embedding_dim}{padding}"


class Embedding(TableModule):
    """Does what nn.Embedding does, for any 64-bit id. A row is made when its id is first trained.

    In eval mode, an id that has no row gives zeros.

    Args:
        embedding_dim: The length of a row.
        padding_idx: An id whose row is never trained, and is zeros unless it has been set.
        optimizer: What trains the rows. By default it is `convert`'s, or else flotilla.Adagrad().
        initializer: What rows start as. By default they are uniform within 0.01 of 0.
        limits: Which ids get a row, and how many rows are kept.
        dtype: The type of the results. Rows are float64 if that is, and otherwise float32.
    """

    def __init__(
        self,
        embedding_dim: int,
        *,
        padding_idx: int | None = None,
        optimizer: _native.Optimizer | None = None,
        initializer: _native.Initializer | None = None,
        limits: _native.TableLimits | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        dtype = dtype or torch.get_default_dtype()
        options = TableOptions(optimizer, initializer, limits)
        super().__init__(Table(embedding_dim, dtype, options), padding_idx, dtype)

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        """Returns the ids' shape with one more dimension, which has their rows."""
        return self._rows(input)


class EmbeddingBag(TableModule):
    """Does what nn.EmbeddingBag does, for any 64-bit id. Embedding describes the other options.

    Args:
        mode: How a bag's rows are combined: "sum", "mean" or "max".
        include_last_offset: Whether the offsets end with the number of ids.
        padding_idx: An id that is left out of every bag.
    """

    def __init__(
        self,
        embedding_dim: int,
        *,
        mode: str = "mean",
        include_last_offset: bool = False,
        padding_idx: int | None = None,
        optimizer: _native.Optimizer | None = None,
        initializer: _native.Initializer | None = None,
        limits: _native.TableLimits | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        if mode not in MODES:
            raise UsageError(f"the mode is {mode!r}; it must be one of {', '.join(MODES)}")
        dtype = dtype or torch.get_default_dtype()
        options = TableOptions(optimizer, initializer, limits)
        super().__init__(Table(embedding_dim, dtype, options), padding_idx, dtype)
        self.mode = mode
        self.include_last_offset = include_last_offset

    def forward(
        self,
        input: torch.Tensor,
        offsets: torch.Tensor | None = None,
        per_sample_weights: torch.Tensor | None = None,
    ) -> torch.Tensor:
        """Returns a row for each bag. A bag is a row of a matrix of ids, or begins at an offset."""
        bounds = self._bounds_of_bags(input, offsets)
        if per_sample_weights is not None:
            if self.mode != "sum" or per_sample_weights.shape != input.shape:
                raise UsageError('per_sample_weights need the mode "sum", and the shape of the ids')
            return self._combine_in_torch(input.flatten(), bounds, per_sample_weights.flatten())
        if self.mode == "max":
            return self._combine_in_torch(input.flatten(), bounds, None)
        sums = self._rows(input, bounds)
        if self.mode == "sum":
            return sums
        if self.padding_idx is not None:
            is_member = input.flatten() != self.padding_idx
            bounds = nn.functional.pad(is_member.cumsum(0), (1, 0))[bounds]
        return sums / bounds.diff().clamp(min=1).unsqueeze(1)

    def _bounds_of_bags(self, ids: torch.Tensor, offsets: torch.Tensor | None) -> torch.Tensor:
        """Returns where each bag begins, and then where the last one ends."""
        if ids.dim() == 2 and offsets is None:
            return torch.arange(ids.shape[0] + 1, device=ids.device) * ids.shape[1]
        if ids.dim() != 1 or offsets is None or offsets.dim() != 1:
            raise UsageError("give either a matrix of ids, or a list of them and one of offsets")
        if self.include_last_offset:
            return offsets
        return torch.cat([offsets, offsets.new_full((1,), ids.shape[0])])

    def _combine_in_torch(
        self, ids: torch.Tensor, bounds: torch.Tensor, weights: torch.Tensor | None
    ) -> torch.Tensor:
        rows = self._rows(ids)
        positions = torch.arange(ids.shape[0], device=ids.device)
        padding = None
        if self.padding_idx is not None:
            rows = nn.functional.pad(rows, (0, 0, 1, 0))
            positions = torch.where(ids == self.padding_idx, 0, positions + 1)
            padding = 0
        return nn.functional.embedding_bag(
            positions,
            rows,
            bounds.long(),
            mode=self.mode,
            per_sample_weights=weights,
            include_last_offset=True,
            padding_idx=padding,
        )

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, mode={self.mode!r}"


def tables_in(model: nn.Module) -> dict[str, Table]:
    """Returns each of the model's tables once, by the path of the first module that has it."""
    paths: dict[Table, str] = {}
    for path, module in model.named_modules():
        if isinstance(module, TableModule):
            paths.setdefault(module.table, path or "table")
    return {path: table for table, path in paths.items()}


def name_tables(model: nn.Module) -> None:
    """Names tables for where they are in the model. Their initial values depend on that."""
    for path, table in tables_in(model).items():
        table.name = table.name or path
