"""Saves and loads a model: its tables' weights and its state_dict, in one file."""

from pathlib import Path
from typing import Any, TypeVar, cast

from torch import nn

from .. import _native
from .._data import StrPath
from .._errors import UsageError
from ._convert import convert
from ._job import current_job, opened
from ._modules import name_tables, tables_in
from ._states import bytes_of, state_in, unwrapped
from ._tables import Table
from ._trainers import Call

Model = TypeVar("Model", bound=nn.Module)


def _client_of(tables: dict[str, Table]) -> tuple[_native.TableClient, dict[str, str]]:
    """Returns the tables' client, and their names in the job by their names in a file."""
    clients = {opened(table).client for table in tables.values()}
    if not clients:
        raise UsageError("the model has no tables; see ft.convert and ft.Embedding")
    if len(clients) > 1:
        raise UsageError("make all of a model's tables before the first of them is used")
    return clients.pop(), {path: table.name for path, table in tables.items()}


def save(model: nn.Module, folder: StrPath) -> None:
    """Saves the model in a folder. An earlier save stays whole until this one replaces it.

    Every trainer calls it. Trainer 0 writes the file, and holds only a few rows at a time.
    """
    job, model = current_job(), unwrapped(model)
    if job.has_gradients and job.steps == 0:
        raise UsageError("the tables have not been trained; call ft.step() in every step")
    name_tables(model)
    client, names = _client_of(tables_in(model))
    reports = job.meet(Call.SAVE)
    if job.trainers.rank == [report.call for report in reports].index(Call.SAVE):
        state = bytes_of({"tables": list(names), "dense": model.state_dict()})
        client.save(Path(folder).expanduser(), names, state)
    job.meet(Call.SAVE)


def load(model: Model, folder: StrPath) -> Model:
    """Gives a model the values that `save` wrote, and returns it. Every trainer calls it.

    The tables keep no other rows, and their optimizer starts afresh. Embeddings that were saved as
    tables and have not been converted are converted first, with the defaults.
    """
    path = Path(folder).expanduser()
    saved = state_in(_native.TableClient.saved_state(path))
    inner = unwrapped(model)
    if not tables_in(inner):
        staying = {key.rpartition(".")[0] for key in saved["dense"]}
        plain = (nn.Embedding, nn.EmbeddingBag)
        kept = [name for name, part in inner.named_modules() if isinstance(part, plain)]
        converted = convert(inner, exclude=staying.intersection(kept))
        if converted is not inner:
            return cast(Model, load(converted, folder))
    name_tables(inner)
    tables = tables_in(inner)
    own = {"tables": list(tables), "dense": inner.state_dict()}
    _expect_same_parts(own, saved, path)

    for table in tables.values():
        table.first_rows = None
    client, names = _client_of(tables)
    job = current_job()
    job.meet(Call.LOAD)
    with job.trainers.lock:
        client.load(path, names)
    for table in tables.values():
        table.note_padding()
    inner.load_state_dict(saved["dense"])
    return model


def _expect_same_parts(own: dict[str, Any], saved: dict[str, Any], folder: Path) -> None:
    """Raises before anything is loaded, since load_state_dict would load the parts that fit."""

    def parts(state: dict[str, Any]) -> set[str]:
        tables = {f"the table {name}" for name in state["tables"]}
        shapes = {key: tuple(getattr(value, "shape", ())) for key, value in state["dense"].items()}
        return tables | {f"{key} of shape {shape}" for key, shape in shapes.items()}

    if extra := sorted(parts(own) - parts(saved)):
        raise UsageError(f"the model has {extra[0]}, and the one in {str(folder)!r} does not")
    if missing := sorted(parts(saved) - parts(own)):
        raise UsageError(f"the model in {str(folder)!r} has {missing[0]}, and this one does not")
