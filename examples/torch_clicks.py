"""Trains a PyTorch click model whose tables are Flotilla's. docs/pytorch.md explains it.

python torch_clicks.py
flotilla launch --server-num 2 --worker-num 2 -- python torch_clicks.py
"""

import flotilla as fl
import flotilla.torch as ft
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

EPOCHS = 3
ITEMS = 1000


class ClickModel(nn.Module):
    """Users are any 64-bit ids. A user's history shares the items' table."""

    def __init__(self) -> None:
        super().__init__()
        self.user = ft.Embedding(8, limits=fl.TableLimits(min_count=2))
        self.item = nn.Embedding(ITEMS, 8, padding_idx=0)
        nn.init.normal_(self.item.weight[1:], std=0.01)
        self.history = nn.EmbeddingBag(ITEMS, 8, padding_idx=0)
        self.history.weight = self.item.weight
        self.tower = nn.Sequential(nn.Linear(24, 32), nn.ReLU(), nn.Linear(32, 1))

    def forward(self, user: torch.Tensor, item: torch.Tensor, seen: torch.Tensor) -> torch.Tensor:
        rows = torch.cat([self.user(user), self.item(item), self.history(seen)], 1)
        logits: torch.Tensor = self.tower(rows).squeeze(1)
        return logits


def made_up_views(rows: int, seed: int) -> TensorDataset:
    """Some users click more than others, and some items are clicked more."""
    random = torch.Generator().manual_seed(seed)
    user = torch.randint(300, (rows,), generator=random)
    item = torch.randint(1, ITEMS, (rows,), generator=random)
    seen = torch.randint(ITEMS, (rows, 5), generator=random)
    clicked = torch.bernoulli((2 * user.sin() + 2 * item.cos()).sigmoid(), generator=random)
    return TensorDataset(user * 0x1234_5678_9ABC, item, seen, clicked)


def main() -> None:
    ft.init()
    torch.manual_seed(0)
    model = ft.convert(ClickModel(), optimizer=fl.Adagrad(learning_rate=0.05))
    optimizer = torch.optim.Adam(model.parameters(), lr=0.003)
    shard = made_up_views(20_000 // ft.world_size(), seed=ft.rank())
    loader = DataLoader(shard, batch_size=256, shuffle=True)

    position = ft.resume("checkpoints", model, optimizer)
    for epoch in range(position.epoch, EPOCHS):
        for user, item, seen, clicked in ft.prefetch(loader, epoch=epoch):
            logits = model(user, item, seen)
            loss = nn.functional.binary_cross_entropy_with_logits(logits, clicked)
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            ft.step()
    ft.save(model, "out")

    if ft.rank() == 0:
        *inputs, clicked = made_up_views(5000, seed=1000).tensors
        with torch.no_grad():
            is_right = (model.eval()(*inputs) > 0) == clicked
        print(f"accuracy {is_right.float().mean():.3f}")
    ft.stop()


if __name__ == "__main__":
    main()
