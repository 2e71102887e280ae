"""Runs on_either.py on Paddle and on Flotilla, and compares all that it leaves."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import on_either
import op_cases
import paddle
import pytest
from numpy.testing import assert_allclose

MODELS = [model.__name__ for model in on_either.MODELS]


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    root = tmp_path_factory.mktemp("scripts")
    theirs, ours = root / "paddle", root / "flotilla"
    script = Path(on_either.__file__)
    subprocess.run([sys.executable, script, theirs], check=True, timeout=600)
    flotilla = [sys.executable, "-m", "flotilla.paddle"]
    subprocess.run([*flotilla, script, ours, theirs], check=True, timeout=600)
    return ours, theirs


def expect_alike(ours, theirs, tolerance):
    assert sorted(ours) == sorted(theirs)
    for name in theirs:
        assert (ours[name].shape, ours[name].dtype) == (theirs[name].shape, theirs[name].dtype), (
            name
        )
        assert_allclose(ours[name], theirs[name], rtol=tolerance, atol=tolerance, err_msg=name)


@pytest.mark.parametrize("number", range(len(op_cases.CASES)), ids=op_cases.CASES)
def test_results_and_gradients_agree(folders, number):
    expect_alike(*(np.load(folder / f"op{number}.npz") for folder in folders), 1e-5)


@pytest.mark.parametrize("model", MODELS)
def test_every_step_of_training_agrees(folders, model):
    expect_alike(*(np.load(folder / f"{model}.npz") for folder in folders), 2e-5)


@pytest.mark.parametrize("model", MODELS)
def test_paddle_reads_the_trained_values_under_its_own_names(folders, model):
    expect_alike(
        *(
            paddle.load(str(folder / model / "end.pdparams"), return_numpy=True)
            for folder in folders
        ),
        5e-5,
    )


def test_paddle_reads_the_optimizers_state(folders):
    ours, theirs = (paddle.static.load_program_state(str(one / "deepfm/end")) for one in folders)
    assert sorted(ours) == sorted(theirs)
    for name in theirs:
        # Rounding can move a score into the next of an AUC's buckets.
        summary = np.sum if name.startswith("_generated_var") else np.ravel
        assert_allclose(summary(ours[name]), summary(theirs[name]), atol=5e-5, err_msg=name)


@pytest.mark.parametrize("model", MODELS)
def test_each_runs_the_others_inference_model(folders, model):
    ours, theirs = folders
    expected = list(np.load(theirs / f"{model}.npz").values())[-1]
    assert_allclose(np.load(ours / f"{model}-others.npy"), expected, atol=1e-5)
    assert_allclose(on_either.predictions_of(ours / model / "model"), expected, atol=5e-5)


def test_results_have_paddles_names(folders):
    ours, theirs = (json.loads((folder / "names.json").read_text()) for folder in folders)
    assert ours == theirs


def test_each_runs_the_others_losses_and_metrics(folders):
    ours, theirs = folders
    paddle.enable_static()
    with paddle.static.scope_guard(paddle.static.Scope()):
        expected = on_either.losses_of(theirs / "losses")
    with paddle.static.scope_guard(paddle.static.Scope()):
        assert_allclose(on_either.losses_of(ours / "losses"), expected, atol=1e-6)
    assert_allclose(np.load(ours / "losses-read.npy"), [expected, expected], atol=1e-6)
