"""Moves a model's own embeddings into tables."""

import dataclasses
import math
import warnings
from collections.abc import Collection
from typing import TypeVar, cast

import torch
from torch import nn

from .. import _native
from .._errors import UsageError
from ._job import current_job
from ._modules import Embedding, EmbeddingBag, TableModule, name_tables, tables_in
from ._tables import Table, TableOptions

Model = TypeVar("Model", bound=nn.Module)
Plain = nn.Embedding | nn.EmbeddingBag


def convert(
    model: Model,
    *,
    optimizer: _native.Optimizer | None = None,
    initializer: _native.Initializer | None = None,
    limits: _native.TableLimits | None = None,
    exclude: Collection[str] = (),
) -> Model:
    """Replaces the model's nn.Embedding and nn.EmbeddingBag modules in place, and returns it.

    The tables start with their values, and tied ones stay tied. An embedding that shares its weight
    with another kind of module stays in PyTorch. Of a model on the meta device, the tables start
    empty, and the other modules are made on the CPU and reset.

    With several trainers, calling the model then goes through DistributedDataParallel, unless you
    wrap it in that yourself.

    Args:
        optimizer: What trains the rows. The default is flotilla.Adagrad().
        initializer: What the rows of new ids start as. By default they are normal, with the
            deviation of the table's values, or without those, uniform within 0.01 of 0.
        limits: Which ids get a row, and how many rows are kept.
        exclude: The paths of modules that stay in PyTorch, with all that they contain.
    """
    job = current_job()
    options = TableOptions(optimizer, initializer, limits)
    places = _movable_embeddings(model, [exclude] if isinstance(exclude, str) else exclude)
    for table in tables_in(model).values():
        table.options = _completed(table.options, options)

    tables: dict[int, Table] = {}
    converted: dict[Plain, TableModule] = {}
    result: nn.Module = model
    for path, plain in places.items():
        if plain not in converted:
            module = converted[plain] = _module_like(plain, options)
            module.use_table(tables.setdefault(id(plain.weight), module.table))
        if path:
            model.set_submodule(path, converted[plain])
        else:
            result = converted[plain]
    name_tables(result)
    _materialize(result)
    if job.data_parallel:
        job.data_parallel.adopt(result)
    return cast(Model, result)


def _completed(own: TableOptions, fallback: TableOptions) -> TableOptions:
    given = {name: value for name, value in vars(own).items() if value is not None}
    return dataclasses.replace(fallback, **given)


def _is_plain(module: nn.Module) -> bool:
    """A subclass that has its own forward pass or parameters may need the whole weight."""
    is_alike = type(module).forward in (nn.Embedding.forward, nn.EmbeddingBag.forward)
    return is_alike and [name for name, _ in module.named_parameters()] == ["weight"]


def _movable_embeddings(model: nn.Module, exclude: Collection[str]) -> dict[str, Plain]:
    """Returns them by each of their paths. It raises for one that a table cannot imitate."""
    modules = dict(model.named_modules(remove_duplicate=False))
    if unknown := sorted(set(exclude) - set(modules)):
        raise UsageError(f"the model has no module {unknown[0]!r} to exclude")
    plain = {
        path: cast(Plain, module)
        for path, module in modules.items()
        if _is_plain(module) and not any(f"{path}.".startswith(f"{left}.") for left in exclude)
    }
    staying = {
        parameter
        for path, module in modules.items()
        if path not in plain
        for parameter in module.parameters(recurse=False)
    }
    movable = {path: module for path, module in plain.items() if module.weight not in staying}
    for path, module in movable.items():
        if module.max_norm is not None or module.scale_grad_by_freq:
            raise UsageError(
                f"a table has neither max_norm nor scale_grad_by_freq, and {path!r} needs one; "
                "name it in `exclude` to leave it in PyTorch"
            )
    return movable


def _module_like(plain: Plain, options: TableOptions) -> TableModule:
    weight = plain.weight.detach()
    module: TableModule
    if isinstance(plain, nn.EmbeddingBag):
        module = EmbeddingBag(
            plain.embedding_dim,
            mode=plain.mode,
            include_last_offset=plain.include_last_offset,
            padding_idx=plain.padding_idx,
            dtype=weight.dtype,
        )
    else:
        module = Embedding(plain.embedding_dim, padding_idx=plain.padding_idx, dtype=weight.dtype)
    module.num_embeddings = plain.num_embeddings
    module.table.options = options
    if not weight.is_meta:
        module.table.first_rows = weight
        module.table.options = _completed(options, TableOptions(initializer=_like(weight)))
    return module.train(plain.training).requires_grad_(plain.weight.requires_grad)


def _like(weight: torch.Tensor) -> _native.Initializer | None:
    # NumPy's sum does not depend on the number of threads.
    sample = weight[:1000].double().numpy(force=True)
    deviation = float(sample.std()) if sample.size else math.nan
    return _native.initializer.normal(0, deviation) if math.isfinite(deviation) else None


def _materialize(model: nn.Module) -> None:
    """Gives what is on the meta device real memory and its usual initial values."""
    made: dict[int, tuple[torch.Tensor, torch.Tensor]] = {}

    def real(tensor: torch.Tensor) -> torch.Tensor:
        zeros = torch.zeros_like(tensor, device="cpu")
        if isinstance(tensor, nn.Parameter):
            zeros = nn.Parameter(zeros, tensor.requires_grad)
        return made.setdefault(id(tensor), (tensor, zeros))[1]

    # A module may reset its children, so those come first.
    for path, module in reversed(list(model.named_modules())):
        own = [*module.named_parameters(recurse=False), *module.named_buffers(recurse=False)]
        on_meta = {name: tensor for name, tensor in own if tensor.is_meta}
        reset = getattr(module, "reset_parameters", getattr(module, "_reset_parameters", None))
        if on_meta and reset is None:
            warnings.warn(
                f"{path or 'the model'} has no reset_parameters, so you must give values to what "
                f"it has on the meta device: {', '.join(on_meta)}",
                stacklevel=3,
            )
        elif on_meta and reset is not None:
            for name, tensor in on_meta.items():
                setattr(module, name, real(tensor))
            with torch.device("cpu"):
                reset()
