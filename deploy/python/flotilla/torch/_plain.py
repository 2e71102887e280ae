"""Copies a model's tables back into PyTorch's own modules."""

import copy
from typing import Any, TypeVar, cast

import numpy as np
import torch
from torch import nn

from ._job import opened
from ._modules import EmbeddingBag, TableModule
from ._states import unwrapped
from ._tables import Table

Model = TypeVar("Model", bound=nn.Module)


class MappedEmbedding(nn.Module):
    """An nn.Embedding or nn.EmbeddingBag for ids that are not row numbers. It is plain PyTorch.

    Attributes:
        ids: The ids that have a row, in rising order.
        rows: The module. Its row i is that of ids[i], and its last row, of zeros, is any other's.
    """

    ids: torch.Tensor

    def __init__(self, ids: torch.Tensor, rows: nn.Embedding | nn.EmbeddingBag) -> None:
        super().__init__()
        self.register_buffer("ids", ids)
        self.rows = rows

    def forward(self, input: torch.Tensor, *args: Any, **keywords: Any) -> torch.Tensor:
        """Takes what `rows` does."""
        ids = input.long().contiguous()
        first = torch.searchsorted(self.ids, ids)
        is_known = torch.searchsorted(self.ids, ids, right=True) != first
        numbers = torch.where(is_known, first, len(self.ids))
        rows: torch.Tensor = self.rows(numbers, *args, **keywords)
        return rows


def to_torch(model: Model) -> Model:
    """Returns a copy of the model that needs no job, and gives what it does in eval mode.

    A converted module is an nn.Embedding or nn.EmbeddingBag of its old size again, if all its ids
    fit. Any other becomes a MappedEmbedding. The other trainers need not call it.
    """
    inner = unwrapped(model)
    modules = [module for module in inner.modules() if isinstance(module, TableModule)]
    copies: dict[int, Any] = {}
    for table in {module.table for module in modules}:
        tied = [module for module in modules if module.table is table]
        copies |= dict(zip(map(id, tied), _plain_modules(table, tied), strict=True))
    result = copy.deepcopy(inner, copies)
    for module in result.modules():
        if getattr(vars(module).get("forward"), "__module__", "").startswith(__package__):
            del module.forward
    return cast(Model, result)


def _plain_modules(table: Table, tied: list[TableModule]) -> list[nn.Module]:
    pages: list[tuple[Any, Any]] = []
    opened(table).client.for_each_page(table.name, lambda ids, rows: pages.append((ids, rows)))
    own_ids = np.concatenate([ids for ids, _ in pages])
    size = tied[0].num_embeddings
    known_ids = None
    if size is None or not np.all((own_ids >= 0) & (own_ids < size)):
        paddings = [module.padding_idx for module in tied if module.padding_idx is not None]
        known_ids = np.union1d(own_ids, np.array(paddings, np.int64))
        size = len(known_ids) + 1

    def row_of(ids: Any) -> Any:
        return ids if known_ids is None else np.searchsorted(known_ids, ids)

    values = torch.zeros(size, table.width, dtype=table.dtype)
    for ids, rows in pages:
        values.numpy()[row_of(ids)] = rows
    weight = nn.Parameter(values.to(tied[0].output_dtype), tied[0].anchor.requires_grad)

    def plain(module: TableModule) -> nn.Module:
        padding = None if module.padding_idx is None else int(row_of(module.padding_idx))
        options: dict[str, Any] = {"padding_idx": padding, "device": "meta"}
        rows: nn.Embedding | nn.EmbeddingBag
        if isinstance(module, EmbeddingBag):
            options |= {"mode": module.mode, "include_last_offset": module.include_last_offset}
            rows = nn.EmbeddingBag(size, table.width, **options)
        else:
            rows = nn.Embedding(size, table.width, **options)
        rows.weight = weight
        whole = rows if known_ids is None else MappedEmbedding(torch.from_numpy(known_ids), rows)
        return whole.train(module.training)

    return [plain(module) for module in tied]
