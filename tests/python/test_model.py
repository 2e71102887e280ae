"""A model scores, and is saved, loaded and pickled."""

import gc
import json
import pickle
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import flotilla as fl
import numpy as np
import pytest
from views import command, views

QUICK = {"label": "clicked", "model": "fm", "epochs": 1}


def test_evaluate_gives_the_commands_metrics():
    test = views(seed=1)
    test.to_csv("test.csv", index=False)
    model = fl.train(views(), output="out", **QUICK)
    printed = command("evaluate --model-dir out --data test.csv --by device --group ad")
    assert model.evaluate(test, by="device", group="ad") == json.loads(printed)
    assert model.summary == json.loads(Path("out/summary.json").read_text())


def test_the_scores_have_a_column_for_each_class_or_label():
    frame = views().assign(cheap=lambda rows: rows.price < 30)
    one = fl.train(frame, dtype="float64", **QUICK).predict(frame)
    assert (one.shape, one.dtype) == ((600,), np.float64)

    both = fl.train(frame, label=["clicked", "cheap"], model="lr")
    assert both.labels == ["clicked", "cheap"]
    scores = both.predict(frame)
    assert (scores.shape, scores.dtype) == ((600, 2), np.float32)
    assert np.mean((scores[:, 1] > 0.5) == frame.cheap) > 0.9

    frame = frame.assign(kind=frame.device.str.upper())
    kinds = fl.train(frame, label="kind", loss="softmax", model="lr")
    assert list(np.array(kinds.classes)[kinds.predict(frame).argmax(axis=1)]) == list(frame.kind)


def test_a_drifted_column_and_a_bad_row_are_refused_unless_allowed():
    frame = views()
    model = fl.train(frame, **QUICK)
    cents = frame.assign(price=frame.price * 100)
    with pytest.raises(fl.DataError, match="'price'"):
        model.predict(cents)
    assert len(model.predict(cents, allow_drift="price")) == 600

    spoilt = frame.astype({"price": str})
    spoilt.loc[4, "price"] = "dear"
    with pytest.raises(fl.DataError, match="'dear'"):
        model.predict(spoilt)
    assert list(np.flatnonzero(np.isnan(model.predict(spoilt, max_bad_rows=1)))) == [4]


def test_copies_outlive_the_model_and_its_temporary_folder():
    frame = views()
    model = fl.train(frame, **QUICK)
    expected, summary = model.predict(frame), model.summary
    model.save("models/monday")
    with pytest.raises(fl.UsageError, match="exists already"):
        model.save("models/monday")
    fl.load("models/monday/model").save("bare")
    pickled = pickle.dumps(model)
    del model
    gc.collect()
    assert not any(Path("temporary").iterdir())

    for copy in (fl.load("models/monday"), pickle.loads(pickled)):
        np.testing.assert_array_equal(copy.predict(frame), expected)
        assert copy.summary == summary
        assert fl.train(frame, init_from=copy, epochs=1).summary["examples"] == 600
    np.testing.assert_array_equal(fl.load("bare").predict(frame), expected)


def test_a_model_never_turns_into_the_one_that_replaces_it():
    frame = views()
    used = fl.train(frame, output="out", **QUICK)
    unused = fl.train(frame, output="out", **QUICK)
    expected = used.predict(frame)
    fl.train(views(seed=1), output="out", overwrite=True, **QUICK)
    np.testing.assert_array_equal(used.predict(frame), expected)
    for use in (lambda: unused.predict(frame), lambda: used.save("copy")):
        with pytest.raises(fl.Error, match="has been replaced"):
            use()
    assert not Path("copy").exists()


def test_load_refuses_a_folder_with_no_model():
    with pytest.raises(fl.Error, match="nowhere"):
        fl.load("nowhere")


def test_threads_train_and_score_at_once():
    frame = views()
    model = fl.train(frame, **QUICK)
    expected = model.predict(frame)
    with ThreadPoolExecutor(4) as threads:
        shared = threads.map(model.predict, [frame] * 8)
        own = threads.map(lambda rows: fl.train(rows, **QUICK).predict(rows), [frame] * 4)
        for scores in (*shared, *own):
            np.testing.assert_array_equal(scores, expected)


def test_a_predictor_gives_the_models_scores_for_rows_of_text():
    frame = views()
    model = fl.train(frame, **QUICK)
    rows = frame[["price", "device", "ad"]].to_csv(index=False, header=False).splitlines()
    predictor = fl.Predictor(model, columns=["price", "device", "ad"])
    assert [one.value for one in predictor.predict(rows)] == model.predict(frame).tolist()
    assert predictor.schema().loss() == "logistic"
    with pytest.raises(fl.DataError, match="price"):
        predictor.predict_row("cheap,phone,ad1")


def test_inspect_and_export_do_what_the_commands_do():
    frame = views()
    frame.to_parquet("views.parquet")
    printed = command("inspect views.parquet --label clicked --ignore device")
    assert fl.inspect("views.parquet", label="clicked", ignore=["device"]) == printed
    of_frame = fl.inspect(frame, label="clicked", ignore=["device"])
    assert of_frame.splitlines()[-4:] == printed.splitlines()[-4:]
    assert "price" in fl.inspect(frame)

    model = fl.train(frame, output="out", **QUICK)
    assert fl.inspect("out") == command("inspect out")
    ours = fl.export_model(model, "ours", format="npy")
    theirs = command("export --model-dir out --format npy --output theirs").split()
    assert [path.read_bytes() for path in ours] == [Path(path).read_bytes() for path in theirs]
    with pytest.raises(fl.UsageError, match="overwrite"):
        fl.export_model(model, "ours", format="npy")
