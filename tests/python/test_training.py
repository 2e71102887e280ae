"""`flotilla.train` gives the command's model, from any table and with any options."""

import gc
import json
from pathlib import Path

import duckdb
import flotilla as fl
import numpy as np
import polars
import pyarrow as pa
import pytest
from views import command, model_bytes, views

QUICK = {"label": "clicked", "model": "lr", "epochs": 1}


def commands_scores(model, data):
    lines = command(f"predict --model-dir {model} --data {data}").splitlines()
    return np.array(lines, dtype=np.float32)


@pytest.mark.parametrize(
    ("keywords", "options"),
    [
        ({}, ""),
        (
            {"epochs": 2, "holdout": 0, "shuffle": False, "hidden": (8, 4), "buckets": True},
            "--epochs 2 --holdout 0 --no-shuffle --hidden 8,4 --buckets on",
        ),
        (
            {"cross": [("ad", "device")], "epochs": np.int64(1), "l2": 1e-5, "seed": None},
            "--cross ad:device --epochs 1 --l2 0.00001",
        ),
        (
            {"server_num": 2, "worker_num": 2, "epochs": 1},
            "--server-num 2 --worker-num 2 --epochs 1",
        ),
    ],
)
def test_a_frame_and_a_path_give_the_commands_model(keywords, options):
    views().to_csv("train.csv", index=False)
    test = views(300, seed=1)
    test.to_csv("test.csv", index=False)
    summary = command(
        "train --data train.csv --eval-data test.csv --label clicked --dense price "
        f"--model deepfm --output out {options}"
    )
    keywords = {"label": "clicked", "dense": ["price"], "model": "deepfm", **keywords}
    from_path = fl.train(Path("train.csv"), eval_data=["test.csv"], **keywords)
    assert model_bytes(from_path) == model_bytes("out")
    from_frame = fl.train(views(), eval_data=test, **keywords)
    assert from_frame.summary["eval"] == json.loads(summary)["eval"]
    np.testing.assert_array_equal(from_frame.predict(test), commands_scores("out", "test.csv"))


def test_every_kind_of_table_gives_the_same_scores():
    frame = views()
    expected = fl.train(frame, **QUICK).predict(frame)
    kinds = {
        "index": lambda: frame.set_axis(np.arange(len(frame))[::-1] ** 2),
        "category": lambda: frame.astype({"ad": "category"}),
        "polars": lambda: polars.from_pandas(frame),
        "batches": lambda: pa.table(frame).to_reader(max_chunksize=7),
        "duckdb": lambda: duckdb.from_df(frame),
    }
    for kind, make in kinds.items():
        np.testing.assert_array_equal(fl.train(make(), **QUICK).predict(make()), expected, kind)


def test_a_value_may_start_with_a_dash_or_be_a_boolean():
    frame = views()
    expected = fl.train(frame, **QUICK).predict(frame)
    for labels, positive in ((-frame.clicked, -1), (frame.clicked == 1, True)):
        model = fl.train(frame.assign(clicked=labels), positive=positive, **QUICK)
        np.testing.assert_array_equal(model.predict(frame.drop(columns="clicked")), expected)


@pytest.mark.parametrize("cluster", [{}, {"server_num": 1, "worker_num": 2}])
def test_the_same_call_finds_its_finished_job_and_other_rows_are_refused(cluster, capfd):
    first = fl.train(views(), output="out", **QUICK, **cluster)
    assert "epoch 1 of" in capfd.readouterr().err
    assert fl.train(views(), output="out", **QUICK, **cluster).summary == first.summary
    assert "epoch 1 of" not in capfd.readouterr().err
    with pytest.raises(fl.UsageError, match="--overwrite"):
        fl.train(views(seed=1), output="out", **QUICK, **cluster)


def test_a_tilde_is_the_home_folder(monkeypatch):
    Path("home").mkdir()
    monkeypatch.setenv("HOME", str(Path("home").absolute()))
    views().to_csv("~/views.csv", index=False)
    fl.train("~/views.csv", output="~/out", dense="price", **QUICK).save("~/copy")
    assert model_bytes(fl.load("~/copy")) == model_bytes("home/out")


def test_tomorrow_goes_on_from_a_model():
    test = views(2000, seed=9)
    monday = fl.train(views(2000), **QUICK)
    tuesday = fl.train(views(2000, seed=1), init_from=monday, epochs=1)
    assert tuesday.evaluate(test)["log_loss"] < monday.evaluate(test)["log_loss"]


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"epocs": 2}, fl.UsageError, "'--epocs' is not an option"),
        ({"epocs": False}, fl.UsageError, "'--epocs' is not an option"),
        ({"epochs": [1, 2]}, fl.UsageError, "--epochs: '1,2' is not a whole number"),
        ({"epochs": {1: 2}}, TypeError, "epochs cannot be a dict"),
        ({"weight": ""}, fl.UsageError, "--weight needs a value"),
        ({"output": ["a", "b"]}, TypeError, "output cannot be a list"),
        ({"label": "bought"}, ValueError, "no column 'bought'"),
        ({"label": "bought", "server_num": 1}, fl.UsageError, "no column 'bought'"),
        ({"dense": "ad"}, fl.DataError, "column 'ad'"),
        ({"dense": "ad", "server_num": 1}, fl.Error, "column 'ad'"),
        ({"pipe_command": "cat"}, fl.UsageError, "--pipe-command is for files"),
        ({"pipe_command": "cat", "server_num": 1}, fl.UsageError, "--pipe-command is for files"),
        ({"print_programs": True}, fl.UsageError, "only the command"),
        ({"master": "127.0.0.1:1", "nnodes": 2}, fl.UsageError, "run the command"),
        ({"data": np.zeros((3, 2))}, TypeError, "this ndarray is none of them"),
        ({"data": "absent.csv"}, fl.Error, "absent.csv"),
        ({"data": views().head(0)}, fl.Error, "no rows"),
    ],
)
def test_a_mistake_is_an_exception_that_names_it_and_leaves_nothing(change, error, message):
    with pytest.raises(error, match=message):
        fl.train(**{"data": views(), **QUICK, **change})
    gc.collect()
    assert not any(Path("temporary").iterdir())


def test_a_failure_of_the_tables_producer_is_reported():
    table = pa.table(views())

    def batches():
        yield from table.to_batches()
        raise RuntimeError("the warehouse is closed")

    with pytest.raises(fl.DataError, match="the warehouse is closed"):
        fl.train(pa.RecordBatchReader.from_batches(table.schema, batches()), **QUICK)


def test_a_calls_log_level_ends_with_it(capfd):
    fl.train(views(), log_level="warning", **QUICK)
    fl.train(views(), log_level="warning", server_num=1, **QUICK)
    assert capfd.readouterr().err == ""
    fl.train(views(), **QUICK)
    assert "epoch 1 of 1" in capfd.readouterr().err
