"""A look-up as a step of autograd, whose backward pass hands the gradient to the table.

The rows are not a tensor that autograd knows of. So each look-up takes an `anchor`, a tensor of
one row that requires a gradient, which makes its result require one too.
"""

import itertools
import warnings
from typing import Any

import numpy as np
import torch

from ._job import current_job, opened
from ._tables import ids_of, tables_by_number


def read_rows(
    anchor: torch.Tensor,
    ids: torch.Tensor,
    offsets: torch.Tensor | None,
    number: int,
    padding: int | None,
    is_training: bool,
) -> torch.Tensor:
    """Returns each id's row, or with `offsets`, which include the last, each bag's sum."""
    table = opened(tables_by_number[number])
    own_ids = ids_of(ids)
    if offsets is None:
        rows = table.client.look_up(table.name, own_ids, None, table.zero_id, is_training)
        rows = rows.reshape(*own_ids.shape, table.width)
    else:
        rows = table.client.look_up(table.name, own_ids, ids_of(offsets), padding, is_training)
    job = current_job()
    if job.on_miss and (missed := table.client.missed_look_ups()) != job.missed_look_ups:
        job.missed_look_ups = missed
        job.on_miss(table, own_ids)
    return torch.from_numpy(rows).to(ids.device)


def add_gradient(
    gradient: torch.Tensor,
    ids: torch.Tensor,
    offsets: torch.Tensor | None,
    number: int,
    padding: int | None,
    is_training: bool,
) -> None:
    table = tables_by_number[number]
    if not is_training:
        warnings.warn(
            f"the table {table.name!r} is in eval mode, so it is not trained", stacklevel=1
        )
        return
    assert table.connection is not None
    table.connection.has_gradients = True
    table.client.add_gradient(
        table.name,
        ids_of(ids),
        np.ascontiguousarray(gradient.numpy(force=True)),
        None if offsets is None else ids_of(offsets),
        padding,
    )


def _keep_for_backward(ctx: Any, inputs: tuple[Any, ...], output: object) -> None:
    _, ids, offsets, *ctx.options = inputs
    ctx.save_for_backward(ids, offsets)


class _EagerLookUp(torch.autograd.Function):
    """It does what the two operators below do, in a third of their time."""

    @staticmethod
    def forward(ctx: Any, *inputs: Any) -> torch.Tensor:
        _keep_for_backward(ctx, inputs, None)
        ctx.table = tables_by_number[inputs[3]]  # The graph may outlive the module.
        return read_rows(*inputs)

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor) -> tuple[None, ...]:
        ids, offsets = ctx.saved_tensors
        add_gradient(gradients[0], ids, offsets, *ctx.options)
        return (None,) * 6


_compiled_look_up = torch.library.custom_op("flotilla::look_up", read_rows, mutates_args=())


@_compiled_look_up.register_fake
def _(
    anchor: torch.Tensor, ids: torch.Tensor, offsets: torch.Tensor | None, *_: object
) -> torch.Tensor:
    bags = ids.shape if offsets is None else (offsets.shape[0] - 1,)
    return ids.new_empty((*bags, anchor.shape[0]), dtype=anchor.dtype)


# A compiler drops an operator whose result nothing uses, so this one's is the anchor's gradient. It
# would also merge two that have the same arguments, so each has a `site` of its own.
@torch.library.custom_op("flotilla::add_gradient", mutates_args=())
def _compiled_add_gradient(
    gradient: torch.Tensor,
    ids: torch.Tensor,
    offsets: torch.Tensor | None,
    number: int,
    padding: int | None,
    is_training: bool,
    site: int,
) -> torch.Tensor:
    add_gradient(gradient, ids, offsets, number, padding, is_training)
    return torch.zeros(gradient.shape[-1], dtype=gradient.dtype, device="cpu")


@_compiled_add_gradient.register_fake
def _(gradient: torch.Tensor, *_: object) -> torch.Tensor:
    return torch.empty(gradient.shape[-1], dtype=gradient.dtype, device="cpu")


_sites = itertools.count()


def _compiled_backward(ctx: Any, gradient: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
    of_anchor = _compiled_add_gradient(gradient, *ctx.saved_tensors, *ctx.options, next(_sites))
    return of_anchor, None, None, None, None, None


_compiled_look_up.register_autograd(_compiled_backward, setup_context=_keep_for_backward)


def look_up(anchor: torch.Tensor, *arguments: Any) -> torch.Tensor:
    """Takes the arguments of `read_rows`."""
    if torch.compiler.is_compiling():
        rows: torch.Tensor = _compiled_look_up(anchor, *arguments)
    elif anchor.requires_grad and torch.is_grad_enabled():
        rows = _EagerLookUp.apply(anchor, *arguments)
    else:
        rows = read_rows(anchor, *arguments)
    return rows
