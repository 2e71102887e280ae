"""This process's part in a job, from `init` to `stop`."""

import contextlib
import gc
import os
import sys
import weakref
from collections.abc import Callable
from typing import Any, Protocol

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook

from .. import _native
from .._errors import UsageError
from ._data_parallel import DataParallel
from ._lost_peers import watching_peers
from ._states import Stateful
from ._tables import Connection, Ids, Table, open_tables, unopened_tables
from ._trainers import Call, Report, Trainers

# After this many steps of dense optimizers with no step of the tables, that call is missing.
MOST_DENSE_STEPS_ALONE = 100


class Checkpointing(Protocol):
    """What a job tells whoever keeps its checkpoints."""

    def note_step(self) -> None: ...

    def completed(self, own: Report) -> Report: ...

    def note_meeting(self, reports: list[Report]) -> None: ...

    def save(self) -> None: ...


class Job:
    """A trainer's tables, its steps, and its meetings with the other trainers."""

    def __init__(
        self, fleet: _native.Fleet, strategy: _native.DistributedStrategy, data_parallel: bool
    ) -> None:
        self.has_servers = fleet.server_num() != 0
        self.is_sync = strategy.mode == "sync"
        self.trainers = Trainers(fleet)
        self.steps = 0
        self.checkpoints: Checkpointing | None = None
        # The optimizers that have stepped, and the schedulers that the user has shown.
        self.dense_state: weakref.WeakKeyDictionary[Stateful, None] = weakref.WeakKeyDictionary()
        # It is told the ids of each look-up that had a round trip of its own.
        self.on_miss: Callable[[Table, Ids], None] | None = None
        self.missed_look_ups = 0

        # A job with servers or checkpoints has one connection. Any other makes one whenever new
        # tables are used, which lasts as long as they do.
        self.main = Connection(fleet, _native.TableClient(fleet, strategy))
        self._connections: weakref.WeakSet[Connection] = weakref.WeakSet()
        self._steps_at_meeting = 0
        self._steps_at_dense_step = 0
        self._dense_steps_alone = 0
        self._followed: torch.optim.Optimizer | None = None
        self._rate_factor: float | None = None
        self._until_stop = contextlib.ExitStack()
        self._until_stop.enter_context(register_optimizer_step_post_hook(self._note_dense_step))
        self.data_parallel: DataParallel | None = None
        if data_parallel and self.trainers.count > 1:
            self.data_parallel = DataParallel(self.trainers, self.join)
            self._until_stop.enter_context(self.data_parallel.watching(barrier))

    @property
    def has_gradients(self) -> bool:
        return any(connection.has_gradients for connection in self._connections)

    def join(self) -> None:
        """Makes sure that this trainer has joined its servers, if it has any."""
        if self.has_servers and self.main not in self._connections:
            self.open()

    def open(self) -> None:
        """Opens the tables that are not yet open, and gives them their first rows."""
        if self.has_servers or self.checkpoints:
            self.give_first_rows(self.open_main())
            return
        fleet = _native.Fleet()
        fleet.init()
        connection = Connection(fleet, _native.TableClient(fleet))
        tables = unopened_tables()
        open_tables(tables, connection)
        self._connections.add(connection)
        self.give_first_rows(tables)

    def open_main(self, **checkpoint_options: Any) -> list[Table]:
        """Opens all the tables that the job will ever have, and returns them."""
        if self.main in self._connections:
            raise UsageError(
                "the job's tables were fixed at their first use; before that, make or convert "
                "every model, and then call ft.resume if the job keeps checkpoints"
            )
        gc.collect()  # The tables of a model that was dropped must not count.
        tables = unopened_tables()
        if not tables:
            raise UsageError("the job has no tables; see ft.convert and ft.Embedding")
        open_tables(tables, self.main, **checkpoint_options)
        self._connections.add(self.main)
        if self.trainers.count > 1:
            peers = watching_peers(self.main.client, self.trainers, lambda: self.steps)
            self._until_stop.enter_context(peers)
        return tables

    def give_first_rows(self, tables: list[Table]) -> None:
        """Trainer 0's rows hold, as its dense parameters do. Every trainer calls it."""
        for table in tables:
            if table.first_rows is not None and self.trainers.rank == 0:
                table.set_rows(None, table.first_rows)
            table.first_rows = None
        self.trainers.exchange(Report(Call.BARRIER))
        for table in tables:
            table.note_padding()

    def step(self, gradient_factor: float) -> None:
        self.join()
        if self.checkpoints:
            self.checkpoints.note_step()
        factor = self._rate_factor if self._rate_factor is not None else self._current_factor()
        self._rate_factor = None
        self._dense_steps_alone = 0
        for connection in self._connections:
            if connection.has_gradients or connection is self.main:
                connection.has_gradients = False
                if factor is not None:
                    connection.client.set_rate_factor(factor)
                connection.client.step(gradient_factor)
        self.steps += 1

    def drop_gradients(self) -> None:
        self._dense_steps_alone = 0
        for connection in self._connections:
            connection.has_gradients = False
            connection.client.drop_gradients()

    def follow(self, optimizer: torch.optim.Optimizer) -> None:
        self._followed = optimizer

    def _current_factor(self) -> float | None:
        if self._followed is None:
            return None
        group = self._followed.param_groups[0]
        full_rate = group.get("max_lr", group.get("initial_lr", self._followed.defaults["lr"]))
        return float(group["lr"] / full_rate)

    def _note_dense_step(self, optimizer: torch.optim.Optimizer, *_: object) -> None:
        # The scheduler may step between this and the tables' step, so the rate is noted now.
        if optimizer is self._followed and self.has_gradients:
            self._rate_factor = self._current_factor()
        # Some other model may be trained beside the job's.
        is_with_tables = self.has_gradients or self._steps_at_dense_step != self.steps
        self._steps_at_dense_step = self.steps + self.has_gradients
        if is_with_tables and optimizer not in self.dense_state:
            if self.data_parallel:
                self.data_parallel.check_covers(optimizer)
            self.dense_state[optimizer] = None
        self._dense_steps_alone += self.has_gradients
        if self._dense_steps_alone > MOST_DENSE_STEPS_ALONE:
            raise UsageError("the tables are not being trained; call ft.step() in every step")

    def meet(self, call: Call) -> list[Report]:
        """Waits until every trainer has made this call, and holds none of their steps up."""
        self.join()
        own = Report(call, self.steps - self._steps_at_meeting)
        if self.checkpoints:
            own = self.checkpoints.completed(own)
        if self.data_parallel:
            holders = sorted(self.dense_state, key=lambda holder: type(holder).__name__)
            reports = self.data_parallel.wait(own, holders)
        else:
            reports = self.trainers.wait(own)
        self._steps_at_meeting = self.steps
        if self.checkpoints:
            self.checkpoints.note_meeting(reports)
        return reports

    def shrink(self, **options: Any) -> None:
        if unopened_tables():
            self.open()
        self.meet(Call.SHRINK)
        with self.trainers.lock:
            for connection in self._connections:
                connection.client.shrink(**options)

    def abandon(self) -> None:
        """Ends the job with no last checkpoint, since it may be in the middle of a step."""
        self._until_stop.close()
        self.main.fleet.abort_worker("ft.init was called again")

    def stop(self) -> None:
        with self._until_stop:
            reports = self.meet(Call.STOP)
            while any(report.call != Call.STOP for report in reports):
                reports = self.meet(Call.STOP)
            if self.checkpoints and any(report.wants_checkpoint for report in reports):
                self.checkpoints.save()
        with self.trainers.lock:
            for connection in self._connections:
                connection.fleet.stop_worker()


_job: Job | None = None


def current_job() -> Job:
    """A program that has not called `init` gets the defaults."""
    if _job is None:
        init()
    assert _job is not None
    return _job


def opened(table: Table) -> Table:
    if table.connection is None:
        current_job().open()
    return table


def _set_torch_variables(fleet: _native.Fleet) -> None:
    """Sets what the launcher would have, for a job that was started in another way."""
    variables = {"RANK": str(fleet.worker_index()), "WORLD_SIZE": str(fleet.worker_num())}
    if endpoints := fleet.worker_endpoints():
        host, _, port = endpoints[0].rpartition(":")
        variables |= {"MASTER_ADDR": host.strip("[]"), "MASTER_PORT": port}
    for name, value in variables.items():
        os.environ.setdefault(name, value)


def _share_cores(fleet: _native.Fleet) -> None:
    """PyTorch's idle threads spin, so each process of this machine needs cores of its own."""
    if os.environ.get("OMP_NUM_THREADS"):
        return
    hosts = [endpoint.rpartition(":")[0] for endpoint in fleet.server_endpoints()]
    own = (fleet.worker_endpoints() or ["127.0.0.1:"] * fleet.worker_num())[fleet.worker_index()]
    cores = torch.get_num_threads() - hosts.count(own.rpartition(":")[0])
    torch.set_num_threads(max(cores // int(os.environ.get("LOCAL_WORLD_SIZE") or 1), 1))


def init(
    *,
    mode: str = "sync",
    timeout_seconds: float = 120,
    staleness: int = 2,
    data_parallel: bool = True,
    role_maker: _native.RoleMaker | None = None,
) -> None:
    """Takes this process's role from Fleet's variables. A server serves here, and then exits.

    With no such variables, the tables live in this process. It may then be called again, as in a
    notebook. That ends a job that keeps checkpoints, so that `resume` can be called again too.

    Args:
        mode: When the servers apply the tables' gradients: "sync", "async", "half-async" or "ssp".
        timeout_seconds: How long a process may be silent before it counts as lost.
        staleness: In "ssp" mode, how many steps a trainer may be ahead of the slowest.
        data_parallel: Whether several trainers must share their dense parameters. Turn it off if
            something other than DistributedDataParallel keeps those equal.
        role_maker: Where the role comes from, if not from the variables.
    """
    global _job
    strategy = _native.DistributedStrategy(
        mode=mode, timeout_seconds=timeout_seconds, staleness=staleness
    )
    if _job is not None:
        if _job.has_servers:
            raise UsageError("call ft.init once, before anything else of flotilla.torch")
        if not _job.checkpoints:
            return
        _job.abandon()
    fleet = _native.Fleet()
    fleet.init(role_maker)
    if fleet.is_server():
        _native.serve_tables(fleet, strategy)
        sys.exit(0)
    if fleet.server_num() != 0:
        _set_torch_variables(fleet)
        _share_cores(fleet)
    elif int(os.environ.get("WORLD_SIZE") or 1) > 1:
        raise UsageError("several trainers need servers; start them with flotilla launch")
    _job = Job(fleet, strategy, data_parallel)


def rank() -> int:
    """Returns this trainer's number, from 0."""
    return current_job().trainers.rank


def world_size() -> int:
    """Returns the number of trainers."""
    return current_job().trainers.count


def step(*, loss_scale: float = 1) -> None:
    """Updates the tables with the gradients since the last step, and forgets those.

    Args:
        loss_scale: What the loss was multiplied by, as by a GradScaler.
    """
    current_job().step(1 / loss_scale)


def zero_grad() -> None:
    """Forgets the tables' gradients without applying them. `step` makes this unnecessary."""
    current_job().drop_gradients()


def follow(scheduler: torch.optim.lr_scheduler.LRScheduler) -> None:
    """Multiplies the tables' rates in each step by what the scheduler multiplies its own by."""
    job = current_job()
    job.follow(scheduler.optimizer)
    job.dense_state[scheduler] = None


def barrier() -> None:
    """Waits for the other trainers, which may take any number of further steps meanwhile."""
    current_job().meet(Call.BARRIER)


def shrink(*, unseen_periods: int | None = None, min_count: int = 0) -> None:
    """Drops rows from every table, and ends a period. Every trainer calls it.

    Args:
        unseen_periods: Drops the rows that were not trained in the last this many periods.
        min_count: Drops the rows whose ids have been trained on fewer times than this.
    """
    current_job().shrink(unseen_periods=unseen_periods, min_count=min_count)


def stop() -> None:
    """Waits for the other trainers, saves a last checkpoint if they are kept, and ends the job."""
    global _job
    try:
        if _job is not None:
            _job.stop()
    finally:
        _job = None
