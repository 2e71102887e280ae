"""Times PyTorch with Flotilla's table, which is in this process or on a server."""

import flotilla as fl
import flotilla.torch as ft
import setting
import torch
from pytorch_single import time_training
from setting import Task


class FlotillaTable:
    def __init__(self, task: Task) -> None:
        rate, steps = setting.LEARNING_RATE, setting.WARMUP_STEPS
        optimizer = fl.Adagrad(
            learning_rate=fl.linear_lr_warmup(rate, steps, rate / (steps + 1), rate),
            initial_accumulator_value=task.initial_accumulator,
        )
        self._bags = ft.EmbeddingBag(setting.WIDTH, mode="sum", optimizer=optimizer)
        self._bags.row_count()  # Joining the server is not timed.

    def look_up(self, ids: torch.Tensor) -> torch.Tensor:
        """Each id is a bag of its own."""
        return self._bags(ids.view(-1, 1)).view(len(ids), -1)

    def set_rate(self, rate: float) -> None:
        pass

    def step(self) -> None:
        ft.step()


def main(task: Task) -> None:
    if task.role == "alone":
        ft.init()
    else:
        ft.init(
            role_maker=fl.UserDefinedRoleMaker(
                role="server" if task.role == "server" else "worker",
                worker_num=1,
                server_endpoints=task.endpoints[:1],
            )
        )
    # With a server on this machine, ft.init has left that a core.
    threads = setting.CORES if task.role == "alone" else torch.get_num_threads()
    time_training(task, FlotillaTable, ft.prefetch, threads)
    ft.stop()


if __name__ == "__main__":
    main(Task.from_command_line())
