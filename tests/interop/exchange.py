"""Helpers that give the same rows to Flotilla and to Paddle, and compare the results."""

import subprocess
from pathlib import Path

import numpy as np
import paddle

REPOSITORY = Path(__file__).resolve().parents[2]
PROGRAMS = REPOSITORY / "build/bin"


def flotilla(words, code=0):
    """Runs the command with these arguments, and checks its exit code."""
    done = subprocess.run(
        [PROGRAMS / "flotilla", *words.split()], capture_output=True, text=True, timeout=120
    )
    assert done.returncode == code, done.stderr
    return done


def write_multislot(path, slots):
    """Writes a MultiSlot file. slots[s][e] holds the values of slot s for example e."""
    lines = (
        " ".join(f"{np.size(cell)} {' '.join(map(repr, np.ravel(cell).tolist()))}" for cell in row)
        for row in zip(*slots, strict=True)
    )
    Path(path).write_text("\n".join(lines) + "\n")


def predicted_here(model, slots):
    """Returns Flotilla's predictions, with a row for each example."""
    write_multislot("rows", slots)
    lines = flotilla(f"predict --model-dir {model} --data rows").stdout.splitlines()
    return np.loadtxt(lines, ndmin=2)


def as_feed(slot):
    """Converts a slot for Paddle. A list of lists of ids becomes a tensor of sequences."""
    if isinstance(slot, np.ndarray):
        return slot
    ids = np.array([[id_] for row in slot for id_ in row], np.int64)
    return paddle.base.create_lod_tensor(ids, [[len(row) for row in slot]], paddle.CPUPlace())


def predicted_by_paddle(prefix, slots):
    """Returns Paddle's predictions, with a row for each example and all outputs side by side."""
    executor = paddle.static.Executor(paddle.CPUPlace())
    program, names, targets = paddle.static.load_inference_model(prefix, executor)
    outputs = executor.run(program, dict(zip(names, map(as_feed, slots), strict=True)), targets)
    return np.hstack([output.reshape(len(slots[0]), -1) for output in outputs])


def sequences(random, count, ids, least=0):
    """Returns `count` random lists of ids below `ids`. Each has from `least` to 4 ids."""
    return [random.integers(0, ids, random.integers(least, 5)).tolist() for _ in range(count)]


def assert_close(actual, expected, tolerance=1e-5):
    assert np.ptp(expected) > 100 * tolerance, "so flat a result would show nothing"
    assert actual.shape == expected.shape
    print(f"largest difference: {np.abs(actual - expected).max():.1e}")
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance)
