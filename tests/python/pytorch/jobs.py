"""The programs that test_clusters.py launches. The first argument names one."""

import hashlib
import os
import resource
import signal
import sys
from pathlib import Path

import flotilla as fl
import flotilla.torch as ft
import psutil
import torch
from clicks import OPTIMIZERS, Clicks, assert_close, batch, losses_of, twins
from flotilla.torch._job import current_job
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader


def one_trainer():
    ft.init()
    pairs = {optimizer: twins(optimizer) for optimizer in OPTIMIZERS}
    batches = [batch(seed) for seed in range(50)]
    client = current_job().main.client
    for optimizer, (plain, model) in pairs.items():
        loader = ft.prefetch(DataLoader(batches, None, num_workers=1))
        expected = losses_of(plain, optimizer, batches, False, True)
        assert_close(losses_of(model, optimizer, loader, True, True), expected)
    # Only each model's first batch needs a round trip for a look-up, and each padding row one.
    assert client.missed_look_ups() <= 2 * (3 + 1), client.missed_look_ups()

    def ids(one):
        return {model.item: one["item"] % 7}

    missed = client.missed_look_ups()
    model.eval()
    for one in ft.prefetch(batches, ids=ids):
        assert_close(model.item(one["item"] % 7), plain.item(one["item"] % 7))
    assert client.missed_look_ups() == missed


def two_trainers():
    ft.init()
    plain, model = twins("adagrad")
    whole = [batch(seed) for seed in range(50)]
    own = [{name: part.chunk(2)[ft.rank()] for name, part in one.items()} for one in whole]
    losses_of(plain, "adagrad", whole, False)
    losses_of(torch.compile(model, backend="aot_eager"), "adagrad", ft.prefetch(own))
    assert_close(ft.to_torch(model).state_dict(), plain.state_dict())
    if ft.rank() == 0:
        with torch.no_grad():
            assert_close(model(batch(99)), plain(batch(99)))
        ft.save(model, "out")
        torch.save(plain.state_dict(), "plain.pt")


def own_wrapper(mode):
    ft.init(mode=mode)
    model = ft.convert(Clicks())
    if "FLOTILLA_TLS_CA" in os.environ:
        try:
            current_job().data_parallel._make_process_group(None)
            raise AssertionError("dense gradients would travel without TLS")
        except fl.UsageError as error:
            assert "init_process_group" in str(error)
    torch.distributed.init_process_group("gloo")
    wrapped = DistributedDataParallel(model)
    optimizer = torch.optim.Adam(model.parameters(), 0.02)
    for epoch in range(2):
        with wrapped.join():
            for seed in range(40 + 9 * ft.rank()):
                with wrapped.no_sync():
                    wrapped(batch(seed + 100 * epoch)).backward()
                wrapped(batch(seed + 1000 * ft.rank())).backward()
                optimizer.step()
                optimizer.zero_grad()
                ft.step()
    moment = optimizer.state[model.tower[0].weight]["exp_avg"]
    both = [torch.empty_like(moment) for _ in range(2)]
    torch.distributed.all_gather(both, moment)
    assert torch.equal(*both)
    assert model.eval()(batch(-1, 200)) < 0.3


def resumable(*faults):
    """A fault is a signal, with the trainer, epoch and step at which it is sent once."""
    ft.init(timeout_seconds=4 if any("STOP" in fault for fault in faults) else 60)
    torch.manual_seed(ft.rank())
    model = ft.convert(Clicks(is_noisy=True))
    optimizer = torch.optim.Adam(model.parameters())
    shard = [batch(100 * ft.rank() + seed) for seed in range(8 + 2 * ft.rank())]
    loader = DataLoader(shard, None, shuffle=True, num_workers=1)
    position = ft.resume("checkpoints", model, optimizer, every_steps=5)
    print("from", tuple(position))
    for epoch in range(position.epoch, 3):
        for step, one in enumerate(ft.prefetch(loader, epoch=epoch)):
            model(one).backward()
            for fault in faults:
                name, *place = fault.split(",")
                if place == list(map(str, (ft.rank(), epoch, step))) and not Path(fault).exists():
                    Path(fault).touch()
                    os.killpg(0, signal.Signals[name])
            optimizer.step()
            optimizer.zero_grad()
            ft.step()
    state = ft.to_torch(model).state_dict().values()
    print(hashlib.sha256(b"".join(value.numpy().tobytes() for value in state)).hexdigest())


def large_table():
    ft.init()
    with torch.device("meta"):
        model = torch.nn.Embedding(10**9, 1024)
    model = ft.convert(model, optimizer=fl.SGD(learning_rate=1))
    model(torch.arange(1)).sum().backward()
    ft.step()
    # This limits all of the process's writable memory.
    limit = psutil.Process().memory_info().data + (100 << 20)
    resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))
    rows = limit // 4096 + 10_000
    for ids in ft.prefetch(torch.arange(rows).split(1000)):
        model(ids).sum().backward()
        ft.step()
    assert model.row_count() == rows
    assert_close(model(torch.tensor(rows - 1)).mean().round(), torch.tensor(-1.0))
    ft.save(model, "out")
    assert Path("out/persistables.flotilla").stat().st_size > limit
    print("the limit was", limit, "and the table has", rows * 4096)


def unshared_parameters():
    ft.init()
    table, layer = ft.Embedding(2), torch.nn.Linear(2, 1)
    optimizer = torch.optim.SGD(layer.parameters())
    layer(table(torch.tensor(1))).backward()
    optimizer.step()


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
    ft.stop()
