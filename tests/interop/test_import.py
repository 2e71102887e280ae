"""Checks that a model which Paddle saved gives the same predictions in Flotilla."""

import contextlib
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import paddle
import pytest
from exchange import (
    REPOSITORY,
    assert_close,
    flotilla,
    predicted_by_paddle,
    predicted_here,
    sequences,
)
from paddle import nn, static

HERE = Path(__file__).parent
ROWS = 50


def numbers(width, seed=0):
    return np.random.default_rng(seed).standard_normal((ROWS, width)).astype(np.float32)


def save(feeds, targets):
    executor = static.Executor(paddle.CPUPlace())
    executor.run(static.default_startup_program())
    static.save_inference_model("saved/model", feeds, targets, executor)


def expect_same_predictions(slots):
    assert_close(predicted_here("saved/model", slots), predicted_by_paddle("saved/model", slots))


def test_an_mlp_classifier():
    paddle.disable_static()
    layers = [nn.Linear(8, 32), nn.BatchNorm1D(32), nn.ReLU(), nn.Dropout(0.3), nn.Linear(32, 16)]
    model = nn.Sequential(*layers, nn.LayerNorm(16), nn.Tanh(), nn.Linear(16, 5), nn.Softmax())
    optimizer = paddle.optimizer.Adam(0.01, parameters=model.parameters())
    for step in range(5):
        (-model(paddle.to_tensor(numbers(8, step) + 1))[:, step].log().mean()).backward()
        optimizer.step()
        optimizer.clear_grad()
    model.eval()
    paddle.jit.save(model, "saved/model", [static.InputSpec([-1, 8], "float32", "x")])
    expected = model(paddle.to_tensor(numbers(8))).numpy()
    for path in ("saved/model", "saved/model.pdmodel", "saved/model.pdiparams", "saved"):
        assert_close(predicted_here(path, [numbers(8)]), expected)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_linear_regression(dtype):
    x = static.data("x", [-1, 13], dtype)
    save([x], [static.nn.fc(x, 1, bias_attr=nn.initializer.Constant(2.5))])
    expect_same_predictions([numbers(13).astype(dtype)])


# The model has over ten layers, so sorting the layers' names does not sort their numbers.
def test_a_click_dnn_with_embeddings_and_pooling():
    pools = ["sum", "average", "sqrt", "max", "first", "last"]
    slots = [static.data(f"slot{i}", [-1, 1], "int64", lod_level=1) for i in range(len(pools))]
    dense = static.data("dense", [-1, 13])
    table = nn.Embedding(1000, 9, padding_idx=0, weight_attr=nn.initializer.Normal())
    rows = [table(slot).reshape([-1, 9]) for slot in slots]
    x = paddle.concat([*map(static.nn.sequence_pool, rows, pools), dense], 1)
    for _ in range(11):
        x = static.nn.fc(x, 32, activation="relu", weight_attr=nn.initializer.KaimingNormal())
    save([*slots, dense], [static.nn.fc(x, 2, activation="softmax")])
    random = np.random.default_rng(0)
    expect_same_predictions([*(sequences(random, ROWS, 20) for _ in slots), numbers(13)])
    shown = flotilla("inspect saved").stdout
    assert shown.index("slot0") < shown.index("slot5") < shown.index("dense")
    assert "1,000 rows of 9 float32" in shown


def test_shapes_and_broadcasting_with_several_outputs():
    ids = static.data("ids", [-1, 3], "int64")
    x = static.data("x", [-1, 4])
    rows = static.nn.embedding(ids, [10, 4])
    column = x[:, :1]
    targets = [
        rows * x.unsqueeze(1),
        rows / (1 + paddle.exp(x[:, :3])).unsqueeze([-1]),
        column - x,
        column / (2 + x**2),
        x.unsqueeze(2) * static.create_parameter([1, 4, 5], "float32"),
        static.create_parameter([3, 1], "float32") - nn.functional.leaky_relu(x, 0.2).unsqueeze(1),
        paddle.full([1, 4], 0.25) * x + paddle.pow(x, 2),
        paddle.flatten(paddle.matmul(rows, rows, transpose_y=True), 1),
        rows[:, 1],
        paddle.squeeze(rows[:, -1:], 1),
        rows.mean(1) + rows.sum([1], keepdim=True).reshape([-1, 4]),
        paddle.stack(paddle.split(x, 2, 1), -1).transpose([0, 2, 1]),
        paddle.add_n([paddle.split(x, [1, -1], 1)[1], ids.astype("float32")]),
        paddle.log(paddle.assign(x).clip(0.5, 2)).astype("float64"),
    ]
    save([ids, x], targets)
    expect_same_predictions([np.random.default_rng(0).integers(0, 10, (ROWS, 3)), numbers(4)])


def test_all_that_is_unsupported_is_named_in_one_message():
    x = static.data("x", [-1, 4])
    small = static.data("small", [-1, 1], "float16")
    rows = paddle.reshape(paddle.sin(x), paddle.shape(x))
    save([x, small], [paddle.erf(rows), paddle.sum(x, 1, dtype="float64"), small.astype("float32")])
    message = flotilla("inspect saved/model", code=1).stderr
    assert len(message.splitlines()) == 1
    for part in ("op 'erf'", "op 'sin'", "input 'Shape' of 'reshape2'", "'out_dtype'", "float16"):
        assert part in message


def test_files_of_other_kinds_get_advice():
    static.nn.fc(static.data("x", [-1, 2]), 1)
    static.Executor().run(static.default_startup_program())
    static.save(static.default_main_program(), "state")
    assert "is a Python pickle" in flotilla("inspect state.pdparams", code=2).stderr


def test_both_layouts_of_paddle_1_8():
    python = REPOSITORY / "build-interop/paddle-1.8/bin/python"
    subprocess.run([python, HERE / "save_with_1_8.py"], check=True, timeout=120)
    saved = np.load("expected.npz")
    for model in ("separate", "combined"):
        slots = [saved["clicks"], saved["fields"], saved["dense"]]
        assert_close(predicted_here(model, slots), saved["scores"])


def run_fleet_job(rule, shards):
    """Runs fleet_job.py as two servers and one trainer, with these settings for the tables."""
    with contextlib.ExitStack() as stack:
        listeners = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(3)]
        ports = [listener.getsockname()[1] for listener in listeners]
    cluster = {
        "PADDLE_PSERVERS_IP_PORT_LIST": ",".join(f"127.0.0.1:{port}" for port in ports[:2]),
        "PADDLE_TRAINER_ENDPOINTS": f"127.0.0.1:{ports[2]}",
        "PADDLE_TRAINERS_NUM": "1",
        "PADDLE_TRAINER_ID": "0",
        "POD_IP": "127.0.0.1",
        "CPU_NUM": "1",
    }
    with contextlib.ExitStack() as stack:
        for role, port in zip(("PSERVER", "PSERVER", "TRAINER"), ports, strict=True):
            variables = {**os.environ, **cluster, "TRAINING_ROLE": role, "PADDLE_PORT": str(port)}
            command = [sys.executable, HERE / "fleet_job.py", rule, str(shards)]
            process = subprocess.Popen(command, env=variables)
            stack.enter_context(process)
            stack.callback(process.kill)
        assert process.wait(180) == 0


# Fleet's shard files keep only six digits of each weight, so the scores are close and not equal.
# It makes 1,000 shards by default.
@pytest.mark.parametrize(
    ("rule", "shards"), [("SparseAdamSGDRule", 20), ("SparseAdaGradSGDRule", 1000)]
)
def test_a_model_from_fleets_servers_predicts_and_warm_starts_a_job(rule, shards):
    run_fleet_job(rule, shards)
    saved = np.load("expected.npz")
    assert_close(predicted_here("saved", [saved["rows"]]), saved["scores"])

    flotilla("export --model-dir saved --format npy --output theirs")
    Path("other").write_text("1 1 1 12345\n")
    done = flotilla(
        "train --holdout 0 --data other --format multislot --columns label,ids --model dnn "
        "--embedding-dim 4 --init-from persistables --server-num 2 --output out"
    )
    assert done.stdout and "'embedding' (6 rows from" in Path("out/log/serverlog.1").read_text()
    flotilla("export --model-dir out --format npy --output ours")
    assert np.load("ours.embedding.ids.npy").tolist() == np.unique(saved["rows"]).tolist()
    assert (np.load("ours.embedding.vectors.npy") == np.load("theirs.deep.vectors.npy")).all()

    shutil.move("saved/000/part-000-00007.gz", "elsewhere")
    assert "shard 7 missing" in flotilla("inspect saved", code=1).stderr
