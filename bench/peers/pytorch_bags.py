"""Times PyTorch with nn.EmbeddingBag and sparse gradients. Each id is a bag of its own."""

import functools

import torch
from pytorch_single import PlainTable, time_training
from setting import Task


class BagTable(PlainTable):
    def __init__(self, task: Task) -> None:
        super().__init__(task, functools.partial(torch.nn.EmbeddingBag, mode="sum"))

    def look_up(self, ids: torch.Tensor) -> torch.Tensor:
        return super().look_up(ids.view(-1, 1)).view(len(ids), -1)


if __name__ == "__main__":
    time_training(Task.from_command_line(), BagTable)
