"""How the trainers wait for each other.

A trainer that has run out of batches must not hold the others up, though they may still need to
hear from it. So every wait is a series of exchanges, which ends when no trainer is training.
"""

import enum
import threading
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .. import _native
from .._errors import UsageError


class Call(enum.IntEnum):
    """Why a trainer has come to an exchange."""

    # With these two it goes on training afterwards.
    CHECK_IN = enum.auto()
    FIRST_FORWARD = enum.auto()

    # With the others it waits. Each is named for the function that the user called.
    BARRIER = enum.auto()
    CHECKPOINT = enum.auto()
    LOAD = enum.auto()
    SAVE = enum.auto()
    SHRINK = enum.auto()
    STOP = enum.auto()


class Report(NamedTuple):
    """What a trainer says in an exchange."""

    call: int
    steps: int = 0  # Those since the trainers last met.
    wants_checkpoint: int = False
    is_preempted: int = False
    steps_a_second: int = 0
    steps_since_checkpoint: int = 0

    @property
    def is_waiting(self) -> bool:
        return self.call > Call.FIRST_FORWARD


class Trainers:
    """The job's trainers, as one of them sees them."""

    def __init__(self, fleet: _native.Fleet) -> None:
        self._fleet = fleet
        self.rank = fleet.worker_index()
        self.count = fleet.worker_num()
        # A Fleet is for one thread at a time, so whoever uses it holds this.
        self.lock = threading.Lock()

    def exchange(self, own: Report) -> list[Report]:
        """Returns every trainer's report, once all have given one."""
        if self.count == 1:
            return [own]
        with self.lock:
            return [Report(*one.tolist()) for one in self._fleet.all_gather(np.array(own))]

    def wait(self, own: Report) -> list[Report]:
        """Exchanges reports until all trainers wait, or one begins its first forward pass."""
        while True:
            reports = self.exchange(own)
            calls = {Call(report.call) for report in reports}
            if Call.FIRST_FORWARD in calls:
                return reports
            if Call.CHECK_IN in calls:
                continue
            # Trainers that are stopping stay while the others save.
            if len(calls) == 1 or calls == {Call.SAVE, Call.STOP}:
                return reports
            names = " and ".join(sorted(f"ft.{call.name.lower()}" for call in calls))
            raise UsageError(
                f"the trainers are in {names}; each must make these calls in the same order"
            )

    def broadcast(self, source: int, content: Callable[[], bytes]) -> bytes:
        """Returns the bytes that `content` gives on one trainer. All must call it at once."""
        own = content() if self.rank == source else b""
        words = np.frombuffer(own + bytes(-len(own) % 8), np.int64)
        with self.lock:
            given = self._fleet.all_gather(np.append(len(own), words))[source]
        return bytes(given[1:].tobytes()[: given[0]])
