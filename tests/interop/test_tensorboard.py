"""TensorBoard's own reader finds a job's history in its event file."""

import json
from pathlib import Path

import pytest
from exchange import flotilla
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator


def test_the_events_are_those_of_the_history_even_after_a_resumption():
    flotilla("generate --rows 3000 --output rows")
    job = "train --data rows --eval-data rows --format criteo --model lr --holdout 0 --output out"
    flotilla(f"{job} --epochs 1")
    flotilla(f"{job} --epochs 3")

    events = EventAccumulator("out/tensorboard").Reload()
    lines = [json.loads(line) for line in Path("out/metrics.jsonl").read_text().splitlines()]
    epochs = [line for line in lines if line["kind"] == "epoch"]
    expected = {
        "loss/training": [(line["examples"], line["loss"]) for line in lines if line not in epochs],
        "eval/auc": [(line["examples"], line["eval"]["auc"]) for line in epochs],
    }
    assert len(epochs) == 3
    for tag, points in expected.items():
        assert [(one.step, pytest.approx(one.value)) for one in events.Scalars(tag)] == points
