"""Times PyTorch with TorchRec's fused table, whose backward pass also applies Adagrad."""

import setting
import torch
from fbgemm_gpu.split_embedding_configs import EmbOptimType
from fbgemm_gpu.split_table_batched_embeddings_ops_common import EmbeddingLocation
from fbgemm_gpu.split_table_batched_embeddings_ops_training import (
    ComputeDevice,
    SplitTableBatchedEmbeddingBagsCodegen,
)
from pytorch_single import time_training
from setting import Task


class FusedTable:
    def __init__(self, task: Task) -> None:
        self._bags = SplitTableBatchedEmbeddingBagsCodegen(
            [(setting.TABLE_ROWS, setting.WIDTH, EmbeddingLocation.HOST, ComputeDevice.CPU)],
            feature_table_map=[0] * setting.SLOTS,
            optimizer=EmbOptimType.EXACT_ADAGRAD,
            learning_rate=setting.LEARNING_RATE,
            eps=1e-10,
        )
        self._bags.init_embedding_weights_uniform(-setting.INITIAL_RANGE, setting.INITIAL_RANGE)
        ((squares,),) = self._bags.split_optimizer_states()
        squares.fill_(task.initial_accumulator)

    def look_up(self, ids: torch.Tensor) -> torch.Tensor:
        """The fused kernel takes its ids slot by slot, and each is a bag of its own."""
        return self._bags(ids.t().flatten(), torch.arange(ids.numel() + 1))

    def set_rate(self, rate: float) -> None:
        self._bags.set_learning_rate(rate)

    def step(self) -> None:
        pass


if __name__ == "__main__":
    time_training(Task.from_command_line(), FusedTable)
