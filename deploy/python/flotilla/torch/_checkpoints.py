"""Checkpoints of the tables, the dense state, the random generators and the position.

A trainer that paused by itself would leave the others waiting inside PyTorch. So about once a
second they check in with each other after the same step, and decide together.
"""

import itertools
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import torch
from torch import nn

from .._data import StrPath
from .._errors import PeerLostError, UsageError, exit_restartably_on_lost_peer
from ._job import Job, current_job
from ._modules import name_tables, tables_in
from ._randomness import generators_of, global_states, set_global_states
from ._states import Stateful, bytes_of, state_in, unwrapped
from ._trainers import Call, Report

Batch = TypeVar("Batch")

MOST_STEPS_BETWEEN_CHECK_INS = 1000


class Position(NamedTuple):
    """Where a trainer goes on from: an epoch, from 0, and how many of its batches are done."""

    epoch: int = 0
    batches: int = 0


class Checkpoints:
    """Decides when a checkpoint is due, and says what is in it."""

    def __init__(
        self, job: Job, holders: list[Stateful], every_seconds: float, every_steps: int
    ) -> None:
        self._job = job
        self._holders = holders
        self._every_seconds = every_seconds
        self._every_steps = every_steps
        self.position = self._saved_position = Position()
        self._knows_position = False

        # A resumed pass draws its order again from the generators' states at its start, and then
        # goes on from their states at the checkpoint.
        self._at_pass_start: dict[str, Any] = {}
        self._at_resume: dict[str, Any] | None = None

        self._saved_at = self._checked_in_at = time.monotonic()
        self._steps_since_checkpoint = 0
        self._steps_since_check_in = 0
        self._steps_between_check_ins = 1

    def restore(self, content: bytes, may_repeat_rows: bool) -> None:
        saved = state_in(content)
        if saved["trainers"] != self._job.trainers.count and saved["position"][1] != 0:
            if not may_repeat_rows:
                raise UsageError(
                    f"the checkpoint is from within an epoch on {saved['trainers']} trainers; "
                    "finish that epoch on as many, or pass may_repeat_rows=True to begin it again"
                )
            saved["position"] = (saved["position"][0], 0)
        if saved["kinds"] != self._kinds():
            raise UsageError(f"the checkpoint has {saved['kinds']}, and this job {self._kinds()}")
        for holder, state in zip(self._holders, saved["states"], strict=True):
            holder.load_state_dict(state)
        self.position = self._saved_position = Position(*saved["position"])
        self._at_pass_start = saved["at_pass_start"]
        if saved["trainers"] == self._job.trainers.count:
            set_global_states(saved["random"])
            self._at_resume = saved["random"]

    def _kinds(self) -> list[str]:
        return [type(holder).__name__ for holder in self._holders]

    def save(self) -> None:
        """Every trainer calls it at once."""
        for holder in self._job.dense_state:
            if not any(holder is own for own in self._holders):
                raise UsageError(f"pass the {type(holder).__name__} to ft.resume, to be saved too")
        state = {
            "trainers": self._job.trainers.count,
            "position": tuple(self.position),
            "kinds": self._kinds(),
            "states": [holder.state_dict() for holder in self._holders],
            "random": global_states(),
            "at_pass_start": self._at_pass_start,
        }
        self._job.main.client.save_checkpoint(bytes_of(state))
        self._saved_position, self._saved_at = self.position, time.monotonic()
        self._steps_since_checkpoint = 0

    def begin_pass(self, loader: Iterable[Batch], epoch: int) -> Iterator[Batch]:
        """Returns the epoch's batches that are not done, and sets the position."""
        at_resume, self._at_resume = self._at_resume, None
        if epoch < self.position.epoch:
            raise UsageError(
                f"the job has come to epoch {self.position.epoch}, so it cannot train epoch "
                f"{epoch}; begin at the epoch that ft.resume returns"
            )
        done = self.position.batches if epoch == self.position.epoch else 0
        # Workers that persist draw their seed in the first pass of a process, whichever that is.
        generators = generators_of(loader)
        if getattr(loader, "persistent_workers", False):
            before = global_states(), [generator.get_state() for generator in generators]
            iter(loader)
            set_global_states(before[0])
            _set_states(generators, before[1])
        if at_resume is not None:
            _set_states(generators, self._at_pass_start.get("generators", []))
        if done != 0 and "random" in self._at_pass_start:
            set_global_states(self._at_pass_start["random"])
        self._note_generators(loader, random=global_states())

        batches = iter(loader)
        if sum(1 for _ in itertools.islice(batches, done)) != done:
            raise UsageError(f"the checkpoint is after batch {done}, and the loader has fewer")
        if done != 0 and at_resume is not None:
            set_global_states(at_resume)
        self.note_position(Position(epoch, done))
        return batches

    def end_pass(self, loader: object) -> None:
        self._note_generators(loader)
        self.note_position(Position(self.position.epoch + 1))

    def _note_generators(self, loader: object, **more: Any) -> None:
        states = [generator.get_state() for generator in generators_of(loader)]
        self._at_pass_start = {"generators": states, **more}

    def note_position(self, position: Position) -> None:
        self.position, self._knows_position = position, True

    def note_step(self) -> None:
        if not self._knows_position and self._job.steps != 0:
            raise UsageError(
                "checkpoints need a position; train in ft.prefetch(loader, epoch=...), or call "
                "ft.set_position after each step"
            )
        self._steps_since_checkpoint += 1
        self._steps_since_check_in += 1

    def completed(self, own: Report) -> Report:
        has_changed = self._steps_since_checkpoint != 0 or self.position != self._saved_position
        return own._replace(
            wants_checkpoint=has_changed, steps_since_checkpoint=self._steps_since_checkpoint
        )

    def note_meeting(self, reports: list[Report]) -> None:
        self._steps_since_checkpoint = max(report.steps_since_checkpoint for report in reports)
        self._steps_since_check_in, self._steps_between_check_ins = 0, 1

    def save_if_due(self) -> None:
        """Call it where all that belongs to the last step has been done."""
        if self._steps_since_check_in < self._steps_between_check_ins or self._job.has_gradients:
            return
        reports = self._check_in()
        training = [report for report in reports if not report.is_waiting]
        is_preempted = any(report.is_preempted for report in training)
        # A trainer that waits for the others' last batches lacks their dense updates.
        is_due = is_preempted or any(report.wants_checkpoint for report in training)
        if is_due and len(training) == len(reports):
            self.save()
            if is_preempted:
                raise PeerLostError("the job was pre-empted, and saved a checkpoint")

        is_lockstep = self._job.is_sync or torch.distributed.is_initialized()
        own = reports[self._job.trainers.rank]
        steps = min(report.steps_a_second for report in (training if is_lockstep else [own]))
        if self._every_steps > self._steps_since_checkpoint:
            steps = min(steps, self._every_steps - self._steps_since_checkpoint)
        self._steps_between_check_ins = min(max(steps, 1), MOST_STEPS_BETWEEN_CHECK_INS)
        self._steps_since_check_in, self._checked_in_at = 0, time.monotonic()

    def _check_in(self) -> list[Report]:
        now = time.monotonic()
        is_time = 0 < self._every_seconds <= now - self._saved_at
        own = Report(
            Call.CHECK_IN,
            wants_checkpoint=is_time or 0 < self._every_steps <= self._steps_since_checkpoint,
            is_preempted=self._job.main.client.is_preempted(),
            steps_a_second=int(self._steps_since_check_in / (now - self._checked_in_at)),
        )
        return self._job.trainers.exchange(own)


def _set_states(generators: list[torch.Generator], states: list[torch.Tensor]) -> None:
    for generator, state in zip(generators, states, strict=False):
        generator.set_state(state)


def checkpoints_of(job: Job) -> Checkpoints | None:
    return job.checkpoints if isinstance(job.checkpoints, Checkpoints) else None


def resume(
    folder: StrPath,
    *holders: Stateful,
    every_seconds: float = 300,
    every_steps: int = 0,
    keep: int = 3,
    grace_seconds: float = 60,
    may_repeat_rows: bool = False,
) -> Position:
    """Turns checkpoints on, loads the newest whole one, and returns where to go on from.

    Every trainer calls it, once all tables are made and before any is used. SIGTERM then asks for
    a last checkpoint.

    Args:
        folder: Where the checkpoints are. All servers must see it at the same path.
        holders: The model, its optimizer, and any schedulers or other objects with a state_dict.
        every_seconds: Saves a checkpoint after this long. With 0, time causes none.
        every_steps: Saves one after this many steps. With 0, steps cause none.
        keep: How many of the newest checkpoints are kept.
        grace_seconds: How long SIGTERM waits for its checkpoint.
        may_repeat_rows: Whether an epoch that began on another number of trainers begins again.
    """
    job = current_job()
    own = [unwrapped(holder) if isinstance(holder, nn.Module) else holder for holder in holders]
    models = [holder for holder in own if isinstance(holder, nn.Module)]
    if not models or not all(hasattr(holder, "state_dict") for holder in own):
        raise UsageError("ft.resume takes a folder, the model, and other objects with a state_dict")
    if not min(every_seconds, every_steps) >= 0:
        raise UsageError("every_seconds and every_steps must be at least 0")
    for model in models:
        name_tables(model)
        if any(table.connection for table in tables_in(model).values()):
            raise UsageError("call ft.resume before the model's tables are first used")
    tables = job.open_main(
        checkpoints=Path(folder).expanduser(), keep=keep, grace_seconds=grace_seconds
    )
    exit_restartably_on_lost_peer()
    checkpoints = job.checkpoints = Checkpoints(job, own, every_seconds, every_steps)
    for holder in own:
        if isinstance(holder, torch.optim.lr_scheduler.LRScheduler):
            job.dense_state[holder] = None
    if (content := job.main.client.resume()) is not None:
        checkpoints.restore(content, may_repeat_rows)
        for table in tables:
            table.first_rows = None
        if job.data_parallel:
            job.data_parallel.starts_from_trainer_0 = False
    job.give_first_rows(tables)
    return checkpoints.position


def set_position(epoch: int, batches: int) -> None:
    """Says where a loop that does without `prefetch` would go on from. Call it last in each step.

    A checkpoint that is due is saved inside this call.
    """
    if checkpoints := checkpoints_of(current_job()):
        checkpoints.note_position(Position(int(epoch), int(batches)))
        checkpoints.save_if_due()


def checkpoint() -> None:
    """Waits for the other trainers, and saves a checkpoint now. Every trainer calls it."""
    job = current_job()
    if not job.checkpoints or job.has_gradients:
        raise UsageError("a checkpoint can be saved only after ft.resume, and between two steps")
    job.meet(Call.CHECKPOINT)
    job.checkpoints.save()
