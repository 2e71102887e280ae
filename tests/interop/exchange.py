"""Giving the same rows to Flotilla and to Paddle."""

import subprocess
from pathlib import Path

import numpy as np
import paddle

REPOSITORY = Path(__file__).resolve().parents[2]
PROGRAMS = REPOSITORY / "build/bin"


def flotilla(words, code=0):
    done = subprocess.run(
        [PROGRAMS / "flotilla", *words.split()], capture_output=True, text=True, timeout=120
    )
    assert done.returncode == code, done.stderr
    return done


def write_multislot(path, slots):
    """Each slot has, for each example, its values."""
    lines = (
        " ".join(f"{np.size(own)} {' '.join(map(repr, np.ravel(own).tolist()))}" for own in row)
        for row in zip(*slots, strict=True)
    )
    Path(path).write_text("\n".join(lines) + "\n")


def predicted_here(model, slots):
    write_multislot("rows", slots)
    lines = flotilla(f"predict --model-dir {model} --data rows").stdout.splitlines()
    return np.loadtxt(lines, ndmin=2)


def as_feed(slot):
    """A list of lists is a slot of sequences."""
    if isinstance(slot, np.ndarray):
        return slot
    ids = np.array([[one] for own in slot for one in own], np.int64)
    return paddle.base.create_lod_tensor(ids, [[len(own) for own in slot]], paddle.CPUPlace())


def predicted_by_paddle(prefix, slots):
    executor = paddle.static.Executor(paddle.CPUPlace())
    program, names, targets = paddle.static.load_inference_model(prefix, executor)
    outputs = executor.run(program, dict(zip(names, map(as_feed, slots), strict=True)), targets)
    return np.hstack([output.reshape(len(slots[0]), -1) for output in outputs])


def sequences(random, count, ids, least=0):
    return [random.integers(0, ids, random.integers(least, 5)).tolist() for _ in range(count)]


def assert_close(actual, expected, tolerance=1e-5):
    assert np.ptp(expected) > 100 * tolerance, "so flat a result would show nothing"
    assert actual.shape == expected.shape
    print(f"largest difference: {np.abs(actual - expected).max():.1e}")
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance)
