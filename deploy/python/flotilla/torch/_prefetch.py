"""A pass over a loader, which fetches each batch's rows at once and keeps the job's position."""

import contextlib
import functools
import os
import signal
import threading
import warnings
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sized
from typing import Generic, TypeVar

import torch
from torch import nn
from torch.utils.data import DataLoader

from .. import _native
from .._errors import UsageError
from ._checkpoints import Position, checkpoints_of
from ._id_sources import IdSources
from ._job import Job, current_job, opened
from ._modules import TableModule
from ._tables import Ids, Table, ids_of
from ._trainers import Call

Batch = TypeVar("Batch")
LookUps = Mapping[nn.Module, torch.Tensor] | Iterable[tuple[nn.Module, torch.Tensor]]

_sources_by_job: "weakref.WeakKeyDictionary[Job, IdSources]" = weakref.WeakKeyDictionary()


class Prefetcher(Generic[Batch]):
    """What `prefetch` returns. Each iteration is a pass over the loader."""

    def __init__(
        self, loader: Iterable[Batch], epoch: int | None, ids: Callable[[Batch], LookUps] | None
    ) -> None:
        self._loader = loader
        self._epoch = epoch
        self._ids = ids

    def __len__(self) -> int:
        if not isinstance(self._loader, Sized):
            raise TypeError("the loader has no length")
        return len(self._loader)

    def __iter__(self) -> Iterator[Batch]:
        job = current_job()
        checkpoints = checkpoints_of(job) if self._epoch is not None else None
        with _workers_outlasting_sigterm(self._loader if job.checkpoints else None):
            if checkpoints and self._epoch is not None:
                batches = checkpoints.begin_pass(self._loader, self._epoch)
            else:
                batches = iter(self._loader)
        for batch in self._fetching(job, batches) if job.has_servers else batches:
            if checkpoints:
                epoch, done = checkpoints.position
                checkpoints.note_position(Position(epoch, done + 1))
            yield batch
            if checkpoints:
                checkpoints.save_if_due()
        if checkpoints:
            checkpoints.end_pass(self._loader)
        if self._epoch is not None:
            job.meet(Call.BARRIER)

    # The next batch is loaded and its ids are listed while the servers apply the last step.
    def _fetching(self, job: Job, batches: Iterator[Batch]) -> Iterator[Batch]:
        job.join()
        client = job.main.client
        sources = _sources_by_job.setdefault(job, IdSources())
        listed = ((batch, self._ids_in(batch, sources)) for batch in batches)
        upcoming = next(listed, None)
        while upcoming:
            (batch, ids), upcoming = upcoming, next(listed, None)
            client.fetch(ids, upcoming[1] if upcoming else None)
            missed = job.missed_look_ups = client.missed_look_ups()
            job.on_miss = None if self._ids else functools.partial(_learn, sources, batch)
            try:
                yield batch
            finally:
                job.on_miss = None
            if upcoming and job.missed_look_ups != missed:
                upcoming = upcoming[0], self._ids_in(upcoming[0], sources)
        client.fetch(_native.BatchIds([]))

    def _ids_in(self, batch: Batch, sources: IdSources) -> _native.BatchIds:
        found = _named_ids(self._ids(batch)) if self._ids else sources.ids_in(batch)
        return _native.BatchIds([(table.name, ids, table.is_training) for table, ids in found])


def _named_ids(look_ups: LookUps) -> Iterator[tuple[Table, Ids]]:
    for module, ids in look_ups.items() if isinstance(look_ups, Mapping) else look_ups:
        if not isinstance(module, TableModule):
            raise UsageError(f"`ids` must name modules that have tables, and gave {module!r}")
        yield opened(module.table), ids_of(ids)


def _learn(sources: IdSources, batch: object, table: Table, ids: Ids) -> None:
    if not sources.learn(table, ids, batch):
        warnings.warn(
            f"the ids of the table {table.name!r} are not in the batch, so its look-ups take round "
            "trips of their own; give ft.prefetch a function as `ids`",
            stacklevel=1,
        )


@contextlib.contextmanager
def _workers_outlasting_sigterm(loader: object) -> Iterator[None]:
    """A scheduler signals a DataLoader's workers too, whose end would cost the last checkpoint."""
    if not isinstance(loader, DataLoader):
        yield
        return
    own = loader.worker_init_fn
    loader.worker_init_fn = functools.partial(_start_worker, own)
    try:
        yield
    finally:
        loader.worker_init_fn = own


def _start_worker(own: Callable[[int], None] | None, number: int) -> None:
    def exit_when_the_trainer_asks() -> None:
        while signal.sigwaitinfo({signal.SIGTERM}).si_pid != os.getppid():
            pass
        os._exit(0)

    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
    threading.Thread(target=exit_when_the_trainer_asks, daemon=True).start()
    if own:
        own(number)


def prefetch(
    loader: Iterable[Batch],
    *,
    epoch: int | None = None,
    ids: Callable[[Batch], LookUps] | None = None,
) -> Prefetcher[Batch]:
    """Gives the loader's batches, and first fetches each one's rows in one round trip.

    It keeps one batch ahead, whose rows travel while this one computes. It finds out from the first
    look-ups which tensors or columns of a batch are ids.

    Args:
        loader: Any iterable. Batches may be tensors, arrays, and containers of those.
        epoch: Makes this a training pass of that number, from 0. Checkpoints then hold the position
            in it, a resumed pass leaves out the batches that are done, and at its end the trainers
            wait for each other.
        ids: For a model that computes its ids, a function from a batch to pairs of a module and
            the ids that it will be given.
    """
    return Prefetcher(loader, epoch, ids)
