"""A small click model with every kind of embedding, and ways to train it."""

import copy

import flotilla as fl
import flotilla.torch as ft
import torch
from torch import nn

ITEMS = 40

# Each is a table's optimizer, and what does the same in PyTorch.
OPTIMIZERS = {
    "sgd": (fl.SGD(learning_rate=0.5), lambda weights: torch.optim.SGD(weights, lr=0.5)),
    "adagrad": (
        fl.Adagrad(learning_rate=0.05),
        lambda weights: torch.optim.Adagrad(weights, lr=0.05, eps=1e-6),
    ),
}


class Clicks(nn.Module):
    def __init__(self, is_noisy=False):
        super().__init__()
        self.fields = nn.Embedding(30, 4)
        self.item = nn.Embedding(ITEMS, 4, padding_idx=0)
        self.history = nn.EmbeddingBag(ITEMS, 4, mode="mean", padding_idx=0)
        self.history.weight = self.item.weight
        noise = [nn.BatchNorm1d(8), nn.Dropout(0.2)] if is_noisy else []
        self.tower = nn.Sequential(nn.Linear(20, 8), *noise, nn.Tanh(), nn.Linear(8, 1))

    def forward(self, batch):
        fields = self.fields(batch["fields"] + torch.tensor([0, 10, 20])).flatten(1)
        parts = [fields, self.item(batch["item"]), self.history(batch["history"])]
        logits = self.tower(torch.cat(parts, 1)).squeeze(1)
        return nn.functional.binary_cross_entropy_with_logits(logits, batch["label"])


def batch(seed, rows=16):
    random = torch.Generator().manual_seed(seed)
    item = torch.randint(ITEMS, (rows,), generator=random)
    return {
        "fields": torch.randint(10, (rows, 3), generator=random),
        "item": item,
        "history": torch.randint(ITEMS, (rows, 5), generator=random),
        "label": (item % 3 == 0).float(),
    }


def twins(optimizer, make=Clicks):
    """Returns a plain model, and a converted one that has the same values."""
    torch.manual_seed(0)
    plain = make()
    return plain, ft.convert(copy.deepcopy(plain), optimizer=OPTIMIZERS[optimizer][0])


def losses_of(model, optimizer, batches, has_tables=True, is_scheduled=False):
    dense = OPTIMIZERS[optimizer][1](model.parameters())
    scheduler = torch.optim.lr_scheduler.StepLR(dense, 7, 0.5 if is_scheduled else 1)
    if has_tables:
        ft.follow(scheduler)
    losses = []
    for one in batches:
        loss = model(one)
        loss.backward()
        dense.step()
        dense.zero_grad()
        scheduler.step()
        if has_tables:
            ft.step()
        losses.append(loss.item())
    return torch.tensor(losses)


def assert_close(one, other):
    torch.testing.assert_close(one, other, atol=1e-5, rtol=0)
