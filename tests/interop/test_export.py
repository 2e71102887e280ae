"""Checks that a model which Flotilla exports gives the same scores for raw rows in Paddle."""

import csv
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import paddle
import pytest
from exchange import REPOSITORY, assert_close, flotilla, predicted_by_paddle, predicted_here

SCRIPT = REPOSITORY / "examples/serve_with_paddle.py"
sys.path.append(str(SCRIPT.parent))

from serve_with_paddle import Server  # noqa: E402

MODELS = ["lr", "fm", "dnn", "wide-deep", "deepfm", "dcn"]
CSV = "--format csv --dense price,Age --multi-valued tags --ignore note"


def csv_rows(path, count, seed):
    """Writes a CSV file with missing cells, and returns its rows.

    With the seed 1, the file also has extreme numbers, and categories that the seed 0 never gives.
    """
    random = np.random.default_rng(seed)
    rows = []
    for _ in range(count):
        city, price = random.integers(6 + seed), random.lognormal(0, 1 + 2 * seed)
        rows.append(
            {
                "label": str((city + (price > 1)) % 2),
                "Home Town": ["Oslo", " Århus", "東京", "7", "7.0", "?", "Lima"][city],
                "code": random.choice(["NA", "True", "true", "1e+05", "100000.00", "-nan", "Nan"]),
                "price": f"{price - 1:.4f}",
                "Age": random.choice(["", "NA", "true", "31", "64"]),
                "tags": "|".join(random.choice(list("abcdefg"[: 6 + seed]), random.integers(3))),
                "note": "anything",
                "kind": ["low", "middle", "high"][city % 3],
            }
        )
    with open(path, "w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return rows


def expect_same_scores(options, rows):
    """Trains on the file "train", and checks that Paddle scores the export as Flotilla does.

    `rows` must be the rows of the file "test". Returns Flotilla's scores for them.
    """
    flotilla(
        f"train --holdout 0 --data train {options} --min-count 2 --batch-size 16 --epochs 2 "
        "--output out"
    )
    flotilla("export --model-dir out --format paddle --output serving/model")
    lines = flotilla("predict --model-dir out --data test").stdout.splitlines()
    expected = np.array([line.split("\t")["softmax" in options :] for line in lines], float)
    server = Server("serving/model")
    assert_close(server.predict(rows), expected)
    assert_close(np.vstack([server.predict([row]) for row in rows]), expected)
    return expected


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(
    "task", ["", "--label kind --loss softmax", "--loss squared --dtype float64"]
)
def test_each_ready_model_and_loss_on_csv(model, task):
    csv_rows("train", 300, 0)
    expect_same_scores(f"{CSV} --model {model} {task}", csv_rows("test", 40, 1))


@pytest.mark.parametrize("model", ["lr", "dcn"])
def test_buckets_crosses_and_the_inputs_of_a_later_day(model):
    def write(path, rows):
        with open(path, "w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, list(rows[0]))
            writer.writeheader()
            writer.writerows(rows)

    def later(rows):
        return [
            row
            | {
                "price": f"{float(row['price']) + 900:.3f}",
                "stock": str(at % 5),
                "shop": f"s{at % 3}",
            }
            for at, row in enumerate(rows)
        ]

    csv_rows("monday", 300, 0)
    features = "--buckets on --cross price:tags --cross Age:code:kind"
    flotilla(f"train --data monday {CSV} --model {model} {features} --epochs 1 --output first")
    write("train", later(csv_rows("train", 300, 0)))
    rows = later(csv_rows("test", 40, 0))
    write("test", rows)
    expect_same_scores("--init-from first --dense stock --cross shop:kind", rows)
    inputs = Server("serving/model").predictor.get_input_names()
    assert {"buckets", "dense.1", "cross.price:tags", "cross.kind:shop"} <= set(inputs)


@pytest.mark.parametrize("model", MODELS)
def test_each_ready_model_on_weighted_ids(model):
    random = np.random.default_rng(0)
    ids = [*range(20), 2**63 + 5]
    rows = [
        {
            "features": [
                f"{ids[at]}:{random.normal() * 10 ** (at % 4):.3f}"
                for at in random.choice(21, 4, False)
            ]
        }
        for _ in range(240)
    ]
    rows[-1]["features"] = ["404:1"]
    rows[-2]["features"] = ["0:1000", "1:-1e6"]
    lines = [f"{at % 2} {' '.join(row['features'])}\n" for at, row in enumerate(rows)]
    Path("train").write_text("".join(lines[:200]))
    Path("test").write_text("".join(lines[200:]))
    expect_same_scores(f"--format libsvm --model {model}", rows[200:])


def test_criteo_rows_through_the_scripts_command_line():
    flotilla("generate --rows 2000 --output train")
    flotilla("generate --rows 20 --seed 1 --output test")
    names = ["label", *(f"I{i}" for i in range(1, 14)), *(f"C{i}" for i in range(1, 27))]
    lines = Path("test").read_text().splitlines()
    rows = [dict(zip(names, line.split("\t"), strict=True)) for line in lines]
    expected = expect_same_scores("--format criteo --model deepfm", rows)
    command = [sys.executable, SCRIPT, "serving/model", *map(json.dumps, rows)]
    output = subprocess.run(command, check=True, capture_output=True, text=True, timeout=120).stdout
    assert_close(np.loadtxt(output.splitlines(), ndmin=2), expected)


def test_slots_of_ids_and_of_several_numbers():
    random = np.random.default_rng(0)
    rows = [
        {
            "seen": [str(one) for one in random.integers(0, 30, random.integers(4))],
            "sizes": [f"{one:.3f}" for one in random.normal(size=3)],
        }
        for _ in range(140)
    ]
    lines = [
        f"1 {at % 2} {len(row['seen'])} {' '.join(row['seen'])} 3 {' '.join(row['sizes'])}\n"
        for at, row in enumerate(rows)
    ]
    Path("train").write_text("".join(lines[:100]))
    Path("test").write_text("".join(lines[100:]))
    options = "--format multislot --columns label,seen,sizes --dense sizes --model wide-deep"
    expect_same_scores(options, rows[100:])


def test_the_other_ops_survive_a_round_trip_through_flotilla():
    x = paddle.static.data("x", [-1, 6])
    rows = paddle.static.nn.layer_norm(x).reshape([-1, 2, 3])
    pairs = paddle.matmul(rows.transpose([0, 2, 1]), rows).mean(2) * paddle.full([3], 0.5)
    left, right = paddle.split(paddle.nn.functional.softmax(x), 2, 1)
    mixed = paddle.sqrt(left) / paddle.exp(right).clip(1, 1.2) + paddle.tanh(x[:, -3:])
    executor = paddle.static.Executor()
    executor.run(paddle.static.default_startup_program())
    targets = [pairs, paddle.log(left).astype("float64"), mixed]
    paddle.static.save_inference_model("theirs", [x], targets, executor)
    flotilla("export --model-dir theirs --format paddle --output ours")
    slots = [np.random.default_rng(0).standard_normal((9, 6)).astype(np.float32)]
    assert_close(predicted_by_paddle("ours", slots), predicted_here("theirs", slots))


def test_numpy_computes_the_linear_model_from_its_arrays():
    Path("train").write_text("1 3:1 -9:8\n0 5:1 3:0.5\n0 5:1\n" * 40)
    flotilla("train --data train --format libsvm --model lr --output out")
    listed = flotilla("export --model-dir out --format npy --output arrays/lr").stdout.split()
    assert sorted(listed) == sorted(map(str, Path("arrays").iterdir()))
    ids, vectors = (np.load(f"arrays/lr.weights.{part}.npy") for part in ("ids", "vectors"))
    assert ids.tolist() == [-9, 3, 5] and vectors.dtype == np.float32
    schema = json.loads(Path("arrays/lr.schema.json").read_text())
    assert schema["columns"][1]["value_sizes"] == {"ids": ["-9"], "powers": [2]}
    logits = np.array([[8 / 2**2, 1, 0], [0, 0.5, 1]]) @ vectors + np.load("arrays/lr.bias.npy")
    logits = logits * schema["label"]["slopes"] + schema["label"]["offsets"]
    scores = flotilla("predict --model-dir out --data train").stdout.splitlines()
    assert_close(np.loadtxt(scores[:2], ndmin=2), 1 / (1 + np.exp(-logits)))
