"""Converting, saving and loading whole models."""

import subprocess
import sys
from pathlib import Path

import flotilla as fl
import flotilla.torch as ft
import pytest
import torch
from clicks import Clicks, assert_close, batch, losses_of, twins
from torch import nn
from torch_rechub.basic.features import DenseFeature, SequenceFeature, SparseFeature
from torch_rechub.models.matching import DSSM
from torch_rechub.models.multi_task import MMOE
from torch_rechub.models.ranking import DIN, DeepFM


def test_convert_leaves_what_needs_a_whole_weight():
    class Scaled(nn.Embedding):
        def forward(self, ids):
            return super().forward(ids) * self.weight.norm()

    shared = nn.Embedding(5, 2)
    model = nn.ModuleDict(
        {
            "first": shared,
            "again": shared,
            "words": nn.Embedding(5, 2),
            "output": nn.Linear(2, 5),
            "scaled": Scaled(5, 2),
            "bounded": nn.Sequential(nn.Embedding(5, 2, max_norm=1)),
        }
    )
    model["output"].weight = model["words"].weight
    with pytest.raises(fl.UsageError, match="'bounded.0' needs one"):
        ft.convert(model)
    with pytest.raises(fl.UsageError, match="no module 'bound'"):
        ft.convert(model, exclude=["bound"])
    ft.convert(model, exclude=["bounded"])
    assert [name for name in model if isinstance(model[name], ft.Embedding)] == ["first", "again"]
    assert model["first"] is model["again"]


def test_a_model_on_the_meta_device_never_holds_its_table():
    with torch.device("meta"):
        model = nn.Sequential(nn.EmbeddingBag(10**15, 8), nn.Linear(8, 1))
    ft.convert(model)
    model(torch.tensor([[10**14, 3]])).backward()
    ft.step()
    assert model[0].row_count() == 2
    assert model[1].weight.grad.any() and model[1].weight.any()


def test_a_plain_models_state_dict_fills_the_tables():
    plain, converted = Clicks(), ft.convert(Clicks())
    for _ in ("before the tables' first use", "after it"):
        converted.load_state_dict(plain.state_dict())
        assert_close(converted(batch(0)), plain(batch(0)))
        plain = Clicks()


def test_a_saved_model_loads_and_becomes_plain_again():
    _, model = twins("adagrad")
    losses_of(model, "adagrad", map(batch, range(5)))
    ft.save(model, "out")
    expected = model.eval()(batch(9))
    model.fields.set_rows(torch.tensor([10**12]), torch.ones(1, 4))
    losses_of(model.train(), "adagrad", map(batch, range(5)))
    for loaded in (ft.load(model, "out"), ft.load(Clicks(), "out")):
        assert loaded.fields.row_count() == 30
        assert loaded.eval()(batch(9)) == expected
    plain = ft.to_torch(model)
    ft.stop()
    assert type(plain.history) is nn.EmbeddingBag and plain.history.weight is plain.item.weight
    Clicks().load_state_dict(plain.state_dict())
    assert_close(plain(batch(9)), expected)
    inspected = subprocess.check_output(
        [Path(sys.executable).with_name("flotilla"), "inspect", "out"]
    )
    assert b"fields" in inspected


@pytest.mark.parametrize("is_trained", [False, True])
def test_a_table_of_any_ids_becomes_a_plain_module_that_exports(is_trained):
    bag = ft.EmbeddingBag(3, padding_idx=-1)
    ids = torch.tensor([[2**62, -5, -1], [-1, 8, 2**62]])
    if is_trained:
        bag(ids[:1]).sum().backward()
        ft.step()
    plain = ft.to_torch(bag.eval())
    assert_close(torch.export.export(plain, (ids,)).module()(ids), bag(ids))
    assert bag(ids).any() == is_trained


def test_a_file_that_does_not_fit_or_is_damaged_changes_nothing():
    ft.save(ft.convert(Clicks()), "out")
    for name, other in {"tower": nn.Linear(20, 1), "fields": nn.Embedding(30, 5)}.items():
        model = Clicks()
        setattr(model, name, other)
        before = ft.convert(model).item(torch.tensor(1))
        with pytest.raises(fl.UsageError, match=name):
            ft.load(model, "out")
        assert torch.equal(model.item(torch.tensor(1)), before)
    file = Path("out/persistables.flotilla")
    file.write_bytes(file.read_bytes()[:-100])
    with pytest.raises(fl.DataError, match="damaged"):
        ft.load(Clicks(), "out")
    with pytest.raises(fl.FileError, match="absent"):
        ft.load(Clicks(), "absent")


def rechub_model(name):
    user, item = SparseFeature("user", 10, 4), SparseFeature("item", 40, 4, padding_idx=0)
    pooling = "concat" if name == "din" else "mean"
    history = SequenceFeature("history", 40, 4, pooling, shared_with="item", padding_idx=0)
    price, layers = DenseFeature("price"), {"dims": [8]}
    if name == "deepfm":
        return DeepFM([price, user, item], [user, item], layers)
    if name == "din":
        return DIN([user], [history], [item], layers, layers)
    if name == "mmoe":
        return MMOE([price, user, item], ["classification"] * 2, 3, layers, [layers, layers])
    return DSSM([user, history], [item], layers, layers)


@pytest.mark.parametrize("name", ["deepfm", "din", "mmoe", "dssm"])
def test_torch_rechubs_models_train_as_they_do_in_pytorch(name):
    class WithLoss(nn.Module):
        def __init__(self):
            super().__init__()
            self.model = rechub_model(name)

        def forward(self, batch):
            inputs = {**batch, "user": batch["fields"][:, 0], "price": batch["fields"][:, 1]}
            scores = self.model(inputs).view(len(batch["label"]), -1)
            return (scores - batch["label"][:, None]).square().mean()

    plain, converted = twins("sgd", WithLoss)
    assert not any(type(module) is nn.Embedding for module in converted.modules())
    batches = [batch(seed, 64) for seed in range(50)]
    expected = losses_of(plain, "sgd", batches, False)
    assert_close(losses_of(converted, "sgd", batches), expected)
    assert_close(ft.to_torch(converted).state_dict(), plain.state_dict())
