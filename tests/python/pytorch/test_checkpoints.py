"""A lone process goes on from its checkpoint with the same bits."""

import flotilla as fl
import flotilla.torch as ft
import pytest
import torch
from clicks import Clicks, batch
from flotilla.torch import _job
from torch.utils.data import DataLoader


class Crash(Exception):
    pass


def train(folder, crash_at=None, epochs=3, has_generator=False, **loading):
    ft.init()
    torch.manual_seed(0)
    model = ft.convert(Clicks(is_noisy=True))
    optimizer = torch.optim.Adam(model.parameters())
    scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 1, 0.5)
    ft.follow(scheduler)
    generator = torch.Generator().manual_seed(1) if has_generator else None
    batches = [batch(seed) for seed in range(8)]
    loader = DataLoader(batches, None, shuffle=True, generator=generator, **loading)
    position = ft.resume(folder, model, optimizer, scheduler, every_steps=1)
    for epoch in range(position.epoch, epochs):
        for one in ft.prefetch(loader, epoch=epoch):
            if (epoch, ft_batches()) == crash_at:
                raise Crash
            model(one).backward()
            # Gradients accumulate over two batches.
            if ft_batches() % 2 == 0:
                ft.step()
                optimizer.step()
                optimizer.zero_grad()
        scheduler.step()
    state = ft.to_torch(model).state_dict()
    ft.stop()
    return position, state


def ft_batches():
    return _job.current_job().checkpoints.position.batches


def assert_same_bits(one, other):
    torch.testing.assert_close(one, other, atol=0, rtol=0)


@pytest.mark.parametrize(
    "loading", [{}, {"has_generator": True}, {"num_workers": 1, "persistent_workers": True}]
)
def test_crashes_and_further_epochs_change_no_bit(loading):
    _, expected = train("whole", **loading)
    for crash_at in ((0, 6), (1, 1), (1, 4)):
        with pytest.raises(Crash):
            train("cut", crash_at, **loading)
    assert train("cut", epochs=2, **loading)[0] == (1, 2)
    position, state = train("cut", **loading)
    assert position == (2, 0)
    assert_same_bits(state, expected)


def test_a_loop_of_ones_own_sets_its_position():
    for expected in ((0, 0), (4, 7)):
        table = ft.Embedding(2)
        assert ft.resume("checkpoints", table) == expected
        table(torch.tensor([expected[1]])).sum().backward()
        ft.step()
        ft.set_position(4, 7)
        ft.checkpoint()
        rows = table.row_count()
        ft.stop()
    assert rows == 2


def test_a_checkpoint_that_would_lose_something_is_refused():
    model = ft.convert(Clicks())
    optimizer = torch.optim.Adam(model.parameters())
    ft.resume("checkpoints", model)
    model(batch(0)).backward()
    optimizer.step()
    ft.step()
    with pytest.raises(fl.UsageError, match="need a position"):
        ft.step()
    with pytest.raises(fl.UsageError, match="pass the Adam"):
        ft.stop()

    model = ft.convert(Clicks())
    model(batch(0))
    with pytest.raises(fl.UsageError, match="before the model's tables are first used"):
        ft.resume("other", model)
