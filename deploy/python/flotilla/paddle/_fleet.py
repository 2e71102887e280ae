"""Paddle's Fleet, of 2.x and of 1.x. A process has one, whichever spelling drives it."""

import os
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from .. import _native
from .._data import StrPath
from .._errors import UsageError
from ._accessors import BASE_MODE, DELTA_MODE, END_OF_DAY_MODE, Accessor, with_accessors
from ._executor import global_scope
from ._missing import expect_defaults, refuse
from ._optimizers import Optimizer, Pairs
from ._program import Program, Variable, default_main_program, default_startup_program
from ._shapes import listed
from ._strategies import DistributedStrategy, DistributeTranspilerConfig, native_strategy

Filters = dict[str, _native.RowFilter]

HEAD_START_SECONDS = 0.05

_engine = _native.Fleet()


def meet(is_only_barrier: bool = False) -> _native.Fleet:
    """Waits until every trainer is about to make a collective call, and returns the engine's Fleet.

    Scripts let some trainers skip a `barrier_worker`, as PaddleRec's online trainer does. So any
    collective call ends another trainer's barrier, and then waits for that trainer to catch up.
    """
    while True:
        barriers = [
            np.asarray(one).item() for one in _engine.all_gather(np.array([is_only_barrier]))
        ]
        if all(barriers):
            _engine.barrier_worker()
        if is_only_barrier or not any(barriers):
            return _engine


class Role:
    WORKER, SERVER = 1, 2


def PaddleCloudRoleMaker(is_collective: bool = False) -> _native.RoleMaker:
    expect_defaults("Fleet", is_collective=(is_collective, False))
    return _native.PaddleCloudRoleMaker()


def UserDefinedRoleMaker(
    current_id: int = 0,
    role: int = Role.WORKER,
    worker_num: int = 0,
    server_endpoints: Sequence[str] = (),
    *,
    worker_endpoints: Sequence[str] = (),
    is_collective: bool = False,
    init_gloo: bool = False,
) -> _native.RoleMaker:
    expect_defaults("Fleet", is_collective=(is_collective, False))
    return _native.UserDefinedRoleMaker(
        current_id=current_id,
        role="server" if role == Role.SERVER else "worker",
        worker_num=worker_num or len(worker_endpoints),
        server_endpoints=server_endpoints,
        worker_endpoints=worker_endpoints,
    )


class DistributedOptimizer:
    def __init__(self, owner: "Fleet", optimizer: Optimizer, strategy: Any) -> None:
        self._fleet, self._optimizer, self._strategy = owner, optimizer, strategy

    def minimize(
        self,
        loss: Variable,
        startup_program: Program | None = None,
        parameter_list: Any = None,
        no_grad_set: Any = None,
    ) -> tuple[list[Any], Pairs]:
        if isinstance(loss, list):
            refuse("several losses in Paddle's spelling")
        main, startup = loss.program, startup_program or default_startup_program()
        if _engine.server_num() and any(
            "row_gradients" in x.native.attrs for x in main.all_parameters()
        ):
            raise UsageError(
                "call fleet.init before making a sparse embedding, so that servers hold it"
            )
        updater = _engine.distributed_optimizer(
            with_accessors(self._optimizer, self._strategy, main),
            native_strategy(self._strategy),
        )
        with _native.scope_guard(global_scope().native):
            result = self._optimizer.minimize_with(
                updater, loss, startup, parameter_list, no_grad_set
            )
        if _engine.is_worker():
            main.transpiled, startup.transpiled = _engine.main_program(), _engine.startup_program()
        main._fleet_opt = dict(getattr(self._strategy, "trainer_desc_configs", {}))
        self._fleet.main_program, self._fleet.startup_program = main, startup
        return result

    def __getattr__(self, name: str) -> Any:
        return getattr(self._optimizer, name)


class Util:
    """Its collective calls are among the trainers."""

    def all_reduce(self, input: Any, mode: str = "sum", comm_world: str = "worker") -> Any:
        expect_defaults("all_reduce", comm_world=(comm_world, "worker"))
        given = np.asarray(input)
        return np.asarray(meet().all_reduce(given.ravel(), mode), given.dtype).reshape(given.shape)

    def all_gather(self, input: float, comm_world: str = "worker") -> list[float]:
        expect_defaults("all_gather", comm_world=(comm_world, "worker"))
        return [np.asarray(one).item() for one in meet().all_gather(np.array([input]))]

    def barrier(self, comm_world: str = "worker") -> None:
        expect_defaults("barrier", comm_world=(comm_world, "worker"))
        meet(is_only_barrier=True)

    def get_file_shard(self, files: Sequence[str]) -> list[str]:
        return _engine.split_files(files)

    def print_on_rank(self, message: str, rank_id: int) -> None:
        if _engine.worker_index() == rank_id:
            print(message)


class Fleet:
    """Has the calls of 2.x, where every trainer calls those that save."""

    is_initialised = False
    util = Util()
    default_strategy: Callable[[], Any] = DistributedStrategy

    def __init__(self) -> None:
        self.main_program, self.startup_program = default_main_program(), default_startup_program()
        self._strategy: Any = None
        self._has_joined = False
        for name in """is_worker is_server is_first_worker worker_index worker_num server_index
                server_num run_server stop_worker""".split():
            setattr(self, name, getattr(_engine, name))
        self.split_files = self.util.get_file_shard

    def meet(self) -> _native.Fleet:
        return meet()

    def init(
        self,
        role_maker: Any = None,
        is_collective: bool = False,
        strategy: Any = None,
        log_level: str = "INFO",
    ) -> None:
        expect_defaults("Fleet", is_collective=(is_collective, False))
        _engine.init(role_maker)
        Fleet.is_initialised, self._strategy = True, strategy

    def worker_endpoints(self, to_string: bool = False) -> Any:
        return ",".join(_engine.worker_endpoints()) if to_string else _engine.worker_endpoints()

    def server_endpoints(self, to_string: bool = False) -> Any:
        return ",".join(_engine.server_endpoints()) if to_string else _engine.server_endpoints()

    def distributed_optimizer(
        self, optimizer: Optimizer, strategy: Any = None
    ) -> DistributedOptimizer:
        self._strategy = strategy or self._strategy or type(self).default_strategy()
        return DistributedOptimizer(self, optimizer, self._strategy)

    def init_server(self, dirname: StrPath | None = None, var_names: None = None) -> None:
        expect_defaults("init_server", var_names=(var_names, None))
        _engine.init_server(Path(dirname) if dirname else None)

    def init_worker(self) -> None:
        _engine.init_worker()
        self._has_joined = True
        # Scripts go on to test for their output folder and then make it, on every trainer. That
        # fails if two do so at one instant, so the first trainer gets a head start.
        if not _engine.is_first_worker():
            time.sleep(HEAD_START_SECONDS)

    def barrier_worker(self) -> None:
        """Before `init_worker` there is nothing to wait on, as in Paddle without Gloo."""
        if self._has_joined:
            meet(is_only_barrier=True)

    def _save(self, save: Callable[[Filters], None], mode: int) -> None:
        if mode not in (0, DELTA_MODE, BASE_MODE, END_OF_DAY_MODE):
            refuse(f"saving in mode {mode}")
        tables = _engine.table_sizes() if mode in (DELTA_MODE, BASE_MODE) else {}
        filters = {name: Accessor(self._strategy, name).row_filter(mode) for name in tables}
        meet().barrier_worker()
        if _engine.is_first_worker():
            save(filters)
        _engine.barrier_worker()
        _engine.mark_saved(filters)
        if mode == END_OF_DAY_MODE:
            _engine.shrink(ends_period=True, min_score=-sys.float_info.max)

    def save_persistables(
        self, executor: Any, dirname: StrPath, main_program: Any = None, mode: int = 0
    ) -> None:
        self._save(
            lambda filters: _engine.save_persistables(Path(dirname), filters),
            mode,
        )

    def save_inference_model(
        self,
        executor: Any,
        dirname: StrPath,
        feeded_var_names: Sequence[str],
        target_vars: Any,
        main_program: Program | None = None,
        export_for_deployment: bool = True,
        mode: int = 0,
    ) -> None:
        program = main_program or listed(target_vars)[0].program
        feeds = [program.var(name).native for name in feeded_var_names]
        targets = [program.var(target.name).native for target in listed(target_vars)]
        self._save(
            lambda filters: _engine.save_inference_model(
                Path(dirname), feeds, targets, row_filters=filters
            ),
            mode,
        )

    def load_model(self, path: StrPath, mode: int = 0) -> None:
        meet().load_model(Path(path))

    def shrink(self, threshold: int | None = None) -> None:
        """With a threshold it ends a day itself, as in 2.1. Otherwise a save in mode 3 does."""
        for name in _engine.table_sizes():
            options = Accessor(self._strategy, name).shrink_options
            if threshold:
                options |= {"unseen_periods": max(threshold - 1, 1), "ends_period": True}
            meet().shrink_table(name, **options)


class TranspilerFleet(Fleet):
    """The Fleet of 1.x, where only the first trainer calls those that save."""

    default_strategy = DistributeTranspilerConfig

    def _save(self, save: Callable[[Filters], None], mode: int) -> None:
        expect_defaults("saving", mode=(mode, 0))
        save({})


def has_servers() -> bool:
    """A script may build its network before it calls `init`."""
    if Fleet.is_initialised:
        return _engine.server_num() > 0
    return any(os.environ.get(name) for name in ("PADDLE_PSERVERS_IP_PORT_LIST", "PADDLE_PSERVERS"))


def get_rank() -> int:
    return (
        _engine.worker_index() if Fleet.is_initialised else int(os.getenv("PADDLE_TRAINER_ID", "0"))
    )


def get_world_size() -> int:
    return (
        _engine.worker_num() if Fleet.is_initialised else int(os.getenv("PADDLE_TRAINERS_NUM", "1"))
    )
