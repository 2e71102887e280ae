"""Checks that a Flotilla job and Paddle train the same parameters from the same start and data."""

import numpy as np
import paddle
import pytest
from exchange import PROGRAMS, as_feed, flotilla, sequences, write_multislot
from paddle import optimizer, static

STEPS = 20
BATCH = 16  # Each of Flotilla's two trainers gets half of a batch.
IDS = 40
OPTIMIZERS = {
    "sgd": lambda: optimizer.SGD(0.1),
    "momentum": lambda: optimizer.Momentum(0.05, 0.9),
    "adagrad": lambda: optimizer.Adagrad(0.05, 1e-6),
    "adam": lambda: optimizer.Adam(0.01, lazy_mode=True),
}
CASES = [(name, "dense") for name in OPTIMIZERS] + [
    (name, "embedding") for name in ("sgd", "adagrad", "adam")
]


def build(name, kind):
    """Builds in Paddle the model that train_like_paddle.cc builds, and initialises it."""
    ids = static.data("ids", [-1, 1], "int64", lod_level=1)
    x = static.data("x", [-1, 6])
    if kind == "embedding":
        rows = static.nn.embedding(ids, [IDS, 4], is_sparse=True).reshape([-1, 4])
        x = paddle.concat([static.nn.sequence_pool(rows, "sum"), x], 1)
    guess = static.nn.fc(static.nn.fc(x, 8, activation="tanh"), 1)
    OPTIMIZERS[name]().minimize(paddle.mean(paddle.square(guess - static.data("y", [-1, 1]))))
    executor = static.Executor(paddle.CPUPlace())
    executor.run(static.default_startup_program())
    return executor


def parameters():
    return {
        one.name: np.array(static.global_scope().find_var(one.name).get_tensor())
        for one in static.default_main_program().all_parameters()
    }


def train_in_paddle(executor, seed):
    """Trains on random batches, and writes each Flotilla trainer's half of them to a file."""
    random = np.random.default_rng(seed)
    x = random.standard_normal((STEPS * BATCH, 6)).astype(np.float32)
    slots = [sequences(random, len(x), IDS, least=1), x, np.sin(x[:, :1]) + x[:, 1:2] * x[:, 2:3]]
    for rank in range(2):
        write_multislot(f"rows.{rank}", [slot[rank::2] for slot in slots])
    for first in range(0, len(x), BATCH):
        batch = [as_feed(slot[first : first + BATCH]) for slot in slots]
        executor.run(
            static.default_main_program(), dict(zip(("ids", "x", "y"), batch, strict=True))
        )


def expect_the_same_training(executor, name, kind):
    """Trains both systems from Paddle's current values, and compares their parameters."""
    paddle.distributed.io.save_persistables(executor, "start", static.default_main_program())
    start = parameters()
    train_in_paddle(executor, seed=1)
    flotilla(f"launch --server-num 2 --worker-num 2 -- {PROGRAMS}/train_like_paddle {name} {kind}")
    flotilla("export --model-dir model --format npy --output ours")
    assert len(start) == (5 if kind == "embedding" else 4)
    for parameter, expected in parameters().items():
        ending = ".vectors.npy" if parameter.startswith("embedding") else ".npy"
        ours = np.load(f"ours.{parameter}{ending}")
        assert np.abs(expected - start[parameter]).max() > 1e-3
        print(parameter, f"largest difference: {np.abs(ours - expected).max():.1e}")
        np.testing.assert_allclose(ours, expected, rtol=0, atol=1e-4)


@pytest.mark.parametrize(("name", "kind"), CASES)
def test_twenty_steps_from_the_start(name, kind):
    expect_the_same_training(build(name, kind), name, kind)


@pytest.mark.parametrize(("name", "kind"), [("momentum", "dense"), ("adam", "embedding")])
def test_twenty_more_with_paddles_optimizer_state(name, kind):
    executor = build(name, kind)
    train_in_paddle(executor, seed=0)
    expect_the_same_training(executor, name, kind)
