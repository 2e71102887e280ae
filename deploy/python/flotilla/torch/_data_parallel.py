"""Keeps the trainers' dense parameters equal, with PyTorch's DistributedDataParallel.

If the user has not wrapped the converted model in it, that is done here, out of sight. A trainer
that has run out of batches waits in two ways at once: the servers must know that it sends no
gradients, and it must answer the others' all-reduces, as torch's Join does.
"""

import contextlib
import functools
import os
import socket
import threading
import weakref
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from typing import Any

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.algorithms.join import Join
from torch.nn.parallel import DistributedDataParallel

from .._errors import UsageError
from ._states import Stateful, bytes_of, state_in
from ._trainers import Call, Report, Trainers


class OwnForward(nn.Module):
    """Calls the forward pass that a model had before `adopt` replaced it."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model
        self.own_forward = model.forward

    def forward(self, *args: Any, **keywords: Any) -> Any:
        return self.own_forward(*args, **keywords)


class DataParallel:
    """The dense side of a job that has several trainers."""

    def __init__(self, trainers: Trainers, open_tables: Callable[[], object]) -> None:
        self._trainers = trainers
        self._open_tables = open_tables
        self._adopted: OwnForward | None = None
        self._hidden: DistributedDataParallel | None = None
        self._users_own: weakref.WeakSet[nn.Module] = weakref.WeakSet()
        self._join: Join | None = None
        self._made_process_group = False
        # After a resume each trainer has the buffers that it had, which may differ.
        self.starts_from_trainer_0 = True

    @contextlib.contextmanager
    def watching(self, meet: Callable[[], object]) -> Iterator[None]:
        """Notes the user's own wrappers, and makes their `join` tell the servers too."""

        def note(parent: nn.Module, name: str, child: nn.Module | None) -> None:
            if isinstance(parent, DistributedDataParallel) and not isinstance(child, OwnForward):
                self._users_own.add(parent)
                vars(parent)["join"] = functools.partial(self._joining, parent, meet)

        with nn.modules.module.register_module_module_registration_hook(note):
            yield
        if self._made_process_group and dist.is_initialized():
            dist.destroy_process_group()

    @contextlib.contextmanager
    def _joining(
        self, model: DistributedDataParallel, meet: Callable[[], object], *args: Any, **options: Any
    ) -> Iterator[None]:
        self._join = DistributedDataParallel.join(model, *args, **options)
        try:
            yield
            meet()
        finally:
            self._join = None

    def adopt(self, model: nn.Module) -> None:
        """Has the model's training passes go through a wrapper, unless the user makes one."""
        if self._adopted is not None or not any(True for _ in model.parameters()):
            return
        adopted = self._adopted = OwnForward(model)

        def forward(*args: Any, **keywords: Any) -> Any:
            is_training = model.training and torch.is_grad_enabled()
            if is_training and self._needs_wrapper():
                torch.compiler.disable(self._begin_training)()
            chosen = self._hidden if is_training and self._hidden is not None else adopted
            return chosen(*args, **keywords)

        vars(model)["forward"] = torch.compiler.disable(forward, recursive=False)

    def _needs_wrapper(self) -> bool:
        if self._hidden is not None or self._users_own or self._adopted is None:
            return False
        return any(parameter.requires_grad for parameter in self._adopted.parameters())

    def _begin_training(self) -> None:
        """A trainer that has no batch at all hears of this as it waits, and makes its wrapper."""
        self._open_tables()
        self._trainers.exchange(Report(Call.FIRST_FORWARD))
        self._wrap()

    def _wrap(self) -> None:
        assert self._adopted is not None
        if not dist.is_initialized():
            self._make_process_group(next(self._adopted.parameters()).device)
        # Looking for unused parameters also keeps the buckets, and so the order of each sum, fixed.
        # Broadcasting buffers would break a loop that calls the model twice before `backward`.
        self._hidden = DistributedDataParallel(
            self._adopted,
            find_unused_parameters=True,
            forward_sync_buffers=False,
            init_sync=self.starts_from_trainer_0,
        )
        self._join = self._hidden.join(divide_by_initial_world_size=False)

    # PyTorch's own rendezvous would listen on every address of the machine.
    def _make_process_group(self, device: torch.device) -> None:
        if os.environ.get("FLOTILLA_TLS_CA"):
            raise UsageError(
                "this job uses TLS, but PyTorch sends dense gradients without it; to allow that, "
                "call torch.distributed.init_process_group after ft.init"
            )
        host = os.environ.get("MASTER_ADDR")
        if not host:
            raise UsageError("set MASTER_ADDR to trainer 0's host, or use flotilla launch")
        rank, count = self._trainers.rank, self._trainers.count
        descriptor, own_port = None, 0
        if rank == 0:
            family, *_, address = socket.getaddrinfo(host, 0, type=socket.SOCK_STREAM)[0]
            listener = socket.create_server(address, family=family)
            own_port, descriptor = listener.getsockname()[1], listener.detach()
        port = int(self._trainers.broadcast(0, lambda: str(own_port).encode()))
        store = dist.TCPStore(  # type: ignore[attr-defined]
            host, port, count, rank == 0, master_listen_fd=descriptor
        )
        backend = dist.get_default_backend_for_device(device)
        dist.init_process_group(backend, store=store, rank=rank, world_size=count)
        self._made_process_group = True

    def check_covers(self, optimizer: torch.optim.Optimizer) -> None:
        """Raises if the optimizer has trained a parameter that the trainers do not keep equal."""
        if self._users_own:
            return
        shared = set(self._hidden.parameters()) if self._hidden is not None else set()
        own = (parameter for group in optimizer.param_groups for parameter in group["params"])
        if any(parameter.grad is not None and parameter not in shared for parameter in own):
            raise UsageError(
                "each trainer would learn dense parameters of its own; pass one module that has "
                "them all to ft.convert and train by calling it, or wrap them in "
                "DistributedDataParallel"
            )

    def wait(self, own: Report, dense_state: list[Stateful]) -> list[Report]:
        """Returns when every trainer waits. All then have the dense state of the last to come."""
        while True:
            reports = self._wait_and_shadow(own)
            if all(report.is_waiting for report in reports):
                break
            self._wrap()
        steps = [report.steps for report in reports]
        if self._join is not None and min(steps) != max(steps):
            content = self._trainers.broadcast(
                steps.index(max(steps)),
                lambda: bytes_of([holder.state_dict() for holder in dense_state]),
            )
            states = state_in(content)
            # A trainer that has never had a batch has not shown its optimizer.
            if len(states) == len(dense_state):
                for holder, state in zip(dense_state, states, strict=True):
                    holder.load_state_dict(state)
        return reports

    def _wait_and_shadow(self, own: Report) -> list[Report]:
        if self._join is None:
            return self._trainers.wait(own)
        reports: Future[list[Report]] = Future()

        def wait() -> None:
            try:
                reports.set_result(self._trainers.wait(own))
            except Exception as error:
                reports.set_exception(error)

        threading.Thread(target=wait, name="flotilla", daemon=True).start()
        with self._join:
            pass
        return reports.result()
