"""Times PyTorch in one process, with sparse gradients and its batches ready in host memory."""

import time
from collections.abc import Callable, Iterable
from typing import Protocol

import setting
import torch
from setting import Rows, Task

Batches = Iterable[tuple[torch.Tensor, ...]]


class Table(Protocol):
    """An embedding table with its optimizer."""

    def look_up(self, ids: torch.Tensor) -> torch.Tensor:
        """Returns each example's rows side by side."""

    def set_rate(self, rate: float) -> None:
        """Comes before each backward pass."""

    def step(self) -> None:
        """Comes after each backward pass."""


class PlainTable:
    """PyTorch's fused Adagrad takes only dense gradients, so this table cannot use it."""

    def __init__(
        self, task: Task, kind: Callable[..., torch.nn.Module] = torch.nn.Embedding
    ) -> None:
        self._device = task.table_device
        self._rows = kind(setting.TABLE_ROWS, setting.WIDTH, sparse=True)
        self._rows.to(self._device)
        torch.nn.init.uniform_(self._rows.weight, -setting.INITIAL_RANGE, setting.INITIAL_RANGE)
        self._optimizer = torch.optim.Adagrad(
            self._rows.parameters(), initial_accumulator_value=task.initial_accumulator
        )

    def look_up(self, ids: torch.Tensor) -> torch.Tensor:
        return self._rows(ids.to(self._device, non_blocking=True)).flatten(1)

    def set_rate(self, rate: float) -> None:
        self._optimizer.param_groups[0]["lr"] = rate

    def step(self) -> None:
        self._optimizer.step()
        self._optimizer.zero_grad()


def make_tower(task: Task) -> torch.nn.Module:
    sizes = [setting.SLOTS * setting.WIDTH + setting.DENSE_INPUTS, *task.hidden, 1]
    layers = []
    for inputs, outputs in zip(sizes, sizes[1:], strict=False):
        layer = torch.nn.Linear(inputs, outputs)
        torch.nn.init.xavier_uniform_(layer.weight)
        torch.nn.init.zeros_(layer.bias)
        layers += [layer, torch.nn.ReLU(inplace=True)]
    return torch.nn.Sequential(*layers[:-1]).to(task.device)


def time_training(
    task: Task,
    make_table: Callable[[Task], Table],
    load: Callable[[Batches], Batches] = iter,
    threads: int = setting.CORES,
) -> None:
    torch.manual_seed(task.seed)
    has_gpu = task.device == "cuda"
    if not has_gpu:
        torch.set_num_threads(threads)
    table, tower = make_table(task), make_tower(task)
    # On a GPU the default kernel also updates all parameters at once.
    optimizer = torch.optim.Adagrad(
        tower.parameters(),
        initial_accumulator_value=task.initial_accumulator,
        fused=not has_gpu or None,
    )

    def logits(ids: torch.Tensor, dense: torch.Tensor) -> torch.Tensor:
        rows = table.look_up(ids).to(task.device)
        return tower(torch.cat([rows, dense.to(task.device, non_blocking=True)], 1))

    def take_step(rate: float, ids: torch.Tensor, dense: torch.Tensor, y: torch.Tensor) -> None:
        table.set_rate(rate)
        optimizer.param_groups[0]["lr"] = rate
        labels = y.to(task.device, non_blocking=True)
        torch.nn.functional.binary_cross_entropy_with_logits(logits(ids, dense), labels).backward()
        table.step()
        optimizer.step()
        optimizer.zero_grad()

    train, test = task.training_rows(), Rows.load(task.test)
    columns = [torch.from_numpy(part) for part in (train.ids, train.dense, train.labels)]
    columns = [column.pin_memory() if has_gpu else column for column in columns]
    batches = list(zip(*(column.split(task.batch_size) for column in columns), strict=True))
    if has_gpu:  # Start cuBLAS before the timing begins, as Flotilla does.
        tower(torch.zeros(task.batch_size, tower[0].in_features, device="cuda")).sum().backward()
        optimizer.zero_grad()
        torch.cuda.synchronize()
    start = time.monotonic()
    for step, batch in enumerate(load(batches * task.epochs)):
        take_step(min(1, (step + 1) / (setting.WARMUP_STEPS + 1)) * setting.LEARNING_RATE, *batch)
    if has_gpu:
        torch.cuda.synchronize()
    seconds = time.monotonic() - start
    with torch.no_grad():
        scores = logits(torch.from_numpy(test.ids), torch.from_numpy(test.dense))
    task.report(len(train.labels) * task.epochs, seconds, scores.cpu().numpy())


if __name__ == "__main__":
    time_training(Task.from_command_line(), PlainTable)
