"""The modules give what PyTorch's own do, forwards and backwards."""

import copy
import itertools

import flotilla as fl
import flotilla.torch as ft
import pytest
import torch
from clicks import OPTIMIZERS, Clicks, assert_close, batch, losses_of, twins
from torch import nn

SGD = fl.SGD(learning_rate=1)
IDS = torch.tensor([3, 0, 3, 5, 0, 0, 1, 2])


def assert_same_step(plain, *arguments, weights=None):
    """Compares the results, the weights' gradients, and the rows after a step."""
    converted = ft.convert(copy.deepcopy(plain), optimizer=SGD)
    results = []
    for module in (plain, converted):
        own = {} if weights is None else {"per_sample_weights": weights.clone().requires_grad_()}
        rows = module(*arguments, **own)
        (rows * torch.arange(rows.numel()).view(rows.shape).cos()).sum().backward()
        results.append([rows, *(weight.grad for weight in own.values())])
    ft.step()
    assert_close(*results)
    assert_close(ft.to_torch(converted).weight, plain.weight - plain.weight.grad)


@pytest.mark.parametrize("padding", [None, 0, -1])
@pytest.mark.parametrize("ids", [IDS, IDS.view(2, 2, 2).mT, IDS[0], IDS[:0], IDS.int()])
def test_an_embedding(ids, padding):
    assert_same_step(nn.Embedding(6, 3, padding_idx=padding), ids)


def test_a_padding_row_that_was_given_a_value_keeps_it():
    plain = nn.Embedding(6, 3, padding_idx=0, dtype=torch.float64)
    nn.init.ones_(plain.weight)
    assert_same_step(plain, IDS)


@pytest.mark.parametrize("padding", [None, 0])
@pytest.mark.parametrize("mode", ["sum", "mean", "max", "weighted"])
@pytest.mark.parametrize("offsets", [None, [0, 0, 4, 6], [0, 4, 6, 8, 8]])
def test_a_bag(mode, offsets, padding):
    plain = nn.EmbeddingBag(
        6,
        3,
        mode=mode.replace("weighted", "sum"),
        padding_idx=padding,
        include_last_offset=offsets is not None and offsets[-1] == 8,
    )
    arguments = (IDS, torch.tensor(offsets)) if offsets else (IDS.view(4, 2),)
    weights = torch.rand(arguments[0].shape) if mode == "weighted" else None
    assert_same_step(plain, *arguments, weights=weights)


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
@pytest.mark.parametrize("is_scheduled", [False, True])
def test_a_converted_model_has_pytorchs_losses(optimizer, is_scheduled):
    plain, converted = twins(optimizer)
    batches = [batch(seed) for seed in range(50)]
    expected = losses_of(plain, optimizer, batches, False, is_scheduled)
    assert_close(losses_of(converted, optimizer, batches, True, is_scheduled), expected)
    assert_close(ft.to_torch(converted).state_dict(), plain.state_dict())


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_ids_and_results_are_on_the_models_device(device):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("there is no GPU")
    plain = nn.EmbeddingBag(6, 3, padding_idx=0).to(device)
    converted = ft.convert(copy.deepcopy(plain), optimizer=SGD)
    ids = IDS.view(4, 2).to(device)
    rows = converted(ids)
    assert_close(rows, plain(ids))
    (rows.sum() + plain(ids).sum()).backward()
    ft.step()
    assert_close(ft.to_torch(converted).to(device).weight, plain.weight - plain.weight.grad)


def test_any_id_gets_a_row_but_only_by_training():
    table = ft.Embedding(2, padding_idx=7, optimizer=SGD, initializer=fl.initializer.constant(1))
    ids = torch.tensor([-(2**63), 2**63 - 1, 7])
    with torch.no_grad():
        assert table(ids).tolist() == [[1, 1], [1, 1], [0, 0]]
    with pytest.warns(match="eval mode"):
        table.eval()(ids).sum().backward()
    table.train().requires_grad_(False)
    assert not table(ids).requires_grad
    ft.step()
    assert table.row_count() == 0
    assert not table.eval()(ids).any()

    (table.train().requires_grad_()(ids.view(torch.uint64)).sum() * 3).backward()
    ft.step()
    assert table.row_count() == 2
    assert table.half()(ids).dtype == torch.float16
    assert table(ids).tolist() == [[-2, -2], [-2, -2], [0, 0]]


def test_admission_caps_and_shrinking():
    picky = ft.Embedding(1, limits=fl.TableLimits(min_count=3))
    capped = ft.EmbeddingBag(1, limits=fl.TableLimits(max_rows=100))
    for ids in (torch.tensor([1, 1, 2]), torch.tensor([1, 2])):
        (picky(ids).sum() + capped(torch.arange(1000).view(10, 100)).sum()).backward()
        ft.step()
    assert picky.row_count() == 1
    assert 50 < capped.row_count() <= 100
    ft.shrink(unseen_periods=1)
    picky(torch.tensor([2])).sum().backward()
    ft.step()
    ft.shrink(unseen_periods=1)
    assert (picky.eval()(torch.tensor([1, 2])) != 0).flatten().tolist() == [False, True]


def test_gradients_add_up_until_a_step_or_zero_grad():
    table = ft.Embedding(1, optimizer=SGD, initializer=fl.initializer.constant(0))
    table(IDS).sum().backward()
    ft.zero_grad()
    loss = table(IDS[:1]).sum() * 8
    loss.backward(retain_graph=True)
    loss.backward()
    # Like a parameter's `grad`, the table is left alone by a request for other gradients.
    rows = table(IDS)
    torch.autograd.grad(rows.sum(), rows)
    ft.step(loss_scale=4)
    assert table(IDS[:2]).flatten().tolist() == [-4, 0]


def test_a_model_compiles_as_one_graph():
    class Twice(Clicks):
        def forward(self, batch):
            return super().forward(batch) + (self.item(IDS) + self.item(IDS)).square().mean()

    plain, converted = twins("sgd", Twice)
    compiled = torch.compile(converted, fullgraph=True, backend="aot_eager")
    batches = [batch(seed, rows) for seed, rows in enumerate([16, 16, 9, 12, 16])]
    assert_close(losses_of(compiled, "sgd", batches), losses_of(plain, "sgd", batches, False))


def test_mistakes_are_named():
    table, bag = ft.Embedding(2), ft.EmbeddingBag(2)
    mistakes = {
        "must be integers": lambda: table(torch.ones(2)),
        "must start at 0": lambda: bag(IDS, torch.tensor([0, 9])),
        "either a matrix": lambda: bag(IDS),
        'the mode "sum"': lambda: bag(IDS, IDS[1:2], torch.ones(8)),
        "one of sum, mean, max": lambda: ft.EmbeddingBag(2, mode="median"),
        "cannot be pickled": lambda: torch.save(table, "table.pt"),
        "cannot be copied": lambda: copy.deepcopy(table),
    }
    for words, mistake in mistakes.items():
        with pytest.raises(fl.UsageError, match=words):
            mistake()
    with pytest.raises(AttributeError, match="`exclude`"):
        _ = table.weight
    (table(IDS).sum() * torch.nan).backward()
    with pytest.raises(fl.DataError, match="diverged"):
        ft.step()


def test_a_loop_that_forgets_the_tables_step_fails():
    _, model = twins("sgd")
    optimizer = torch.optim.SGD(model.parameters())
    with pytest.raises(fl.UsageError, match="call ft.step"):
        for one in itertools.repeat(batch(0), 200):
            model(one).backward()
            optimizer.step()
    with pytest.raises(fl.UsageError, match="call ft.step"):
        ft.save(model, "out")
