"""PyTorch models whose embedding tables live on Flotilla's servers, or in this process.

ft.init()
model = ft.convert(model, optimizer=fl.Adagrad(learning_rate=0.05))
optimizer = torch.optim.Adam(model.parameters())
for batch in ft.prefetch(loader):
    loss_of(model, batch).backward()
    optimizer.step()
    optimizer.zero_grad()
    ft.step()
ft.save(model, "out")
ft.stop()
"""

from ._checkpoints import Position, checkpoint, resume, set_position
from ._convert import convert
from ._job import barrier, follow, init, rank, shrink, step, stop, world_size, zero_grad
from ._modules import Embedding, EmbeddingBag
from ._plain import MappedEmbedding, to_torch
from ._prefetch import prefetch
from ._saving import load, save

__all__ = [
    "Embedding",
    "EmbeddingBag",
    "MappedEmbedding",
    "Position",
    "barrier",
    "checkpoint",
    "convert",
    "follow",
    "init",
    "load",
    "prefetch",
    "rank",
    "resume",
    "save",
    "set_position",
    "shrink",
    "step",
    "stop",
    "to_torch",
    "world_size",
    "zero_grad",
]
