"""Crosses, buckets, and the columns that come, go and move from one day to the next."""

import json
from pathlib import Path
from random import Random

import pytest
from clicks import clicks, evaluated, predicted, trained
from sales import refusal, with_column, write_csv

FIXED = "--holdout 0 --epochs 4 --batch-size 8"


def pairs(count, seed=0):
    """The label says whether a and b are both odd or both even, so neither tells it alone."""
    random = Random(seed)
    values = [(random.randrange(4), random.randrange(4)) for _ in range(count)]
    return [{"label": (a + b) % 2, "a": f"a{a}", "b": f"b{b}"} for a, b in values]


@pytest.mark.parametrize(
    ("model", "options", "learns"),
    [("lr", "", False), ("lr", "--cross a:b", True), ("dcn", "--hidden 1", True)],
)
def test_a_cross_or_a_cross_network_learns_what_no_column_tells_alone(model, options, learns):
    trained(pairs(1000), f"{FIXED} {options}", model)
    assert (evaluated(pairs(400, seed=1))["auc"] > 0.95) == learns


@pytest.mark.parametrize(
    ("cross", "cause"),
    [("a", "two or more"), ("a:a", "two or more"), ("a:c", "no column 'c'"), ("a:label", "none")],
)
def test_a_cross_that_cannot_be_meant_is_refused(cross, cause):
    write_csv("a.csv", pairs(10))
    assert cause in refusal(f"train --data a.csv --model lr --output out --cross {cross}", 2)


@pytest.mark.long_training
def test_numbers_get_buckets_where_those_win():
    def hours(seed):
        values = [Random(seed + i).randrange(24) for i in range(600)]
        return [{"label": int(hour in (3, 8, 9, 17, 20)), "hour": hour} for hour in values]

    def has_buckets():
        return json.loads(Path("out/job.json").read_text())["plan"]["recipe"].get("buckets", False)

    trained(hours(0), "--dense hour")
    assert has_buckets()
    assert evaluated(hours(1000))["auc"] > 0.99
    trained(hours(0), "--dense hour --buckets off")
    assert evaluated(hours(1000))["auc"] < 0.7
    trained(clicks(600), "--dense price")
    assert not has_buckets()


def next_day(rows):
    """A category and a number that tell the label are new, and the prices have risen."""
    rows = with_column(rows, "campaign", lambda i, row: f"c{row['label'] if i % 2 else 2}")
    rows = with_column(rows, "stock", lambda i, row: 5 + (0 if i % 2 else 2 * row["label"] - 1))
    return with_column(rows, "price", lambda _, row: row["price"] + 1000)


@pytest.mark.parametrize("model", ["lr", "deepfm", "dcn"])
def test_new_columns_and_a_new_scaling_are_learnt_and_move_no_prediction_at_first(model):
    cluster = "--server-num 2 --worker-num 2" if model == "deepfm" else ""
    first = f"--dense price --ignore visitor {FIXED} {'' if model == 'lr' else '--hidden 8'}"
    trained(clicks(600), first, model, "monday")
    rows, test = next_day(clicks(800, seed=1)), next_day(clicks(400, seed=2))
    options = f"--init-from monday --dense stock {FIXED} {cluster}"

    _, log = trained(rows, f"{options} --learning-rate 0 --min-count 100000", model)
    assert "new, and are learnt: 'campaign', 'stock'" in log
    assert "get a new scaling: 'price'" in log
    before = evaluated(test, "--allow-drift price", "monday")["log_loss"]
    assert evaluated(test)["log_loss"] == pytest.approx(before, rel=1e-5)

    trained(rows, options, model)
    for half in (test[0::2], test[1::2]):
        assert evaluated(half, "--allow-drift '*'")["auc"] > 0.95


def test_a_number_that_has_moved_is_learnt_from_again():
    def risen(rows):
        return with_column(rows, "price", lambda _, row: 50 * row["price"])

    options = f"--dense price --ignore visitor,shop {FIXED}"
    trained(clicks(600), options, output="monday")
    trained(risen(clicks(1000, seed=1)), f"--init-from monday {FIXED}")
    trained(risen(clicks(1000, seed=1)), options, output="alone")
    test = risen(clicks(1000, seed=2))
    assert evaluated(test)["auc"] == pytest.approx(evaluated(test, model="alone")["auc"], abs=0.01)


def test_a_retired_column_is_named_and_then_missing_and_may_come_back():
    def without_price(rows):
        return [{key: value for key, value in row.items() if key != "price"} for row in rows]

    trained(clicks(300), f"--dense price {FIXED}", output="monday")
    rows, test = clicks(300, seed=1), clicks(50, seed=2)
    _, log = trained(without_price(rows), f"--init-from monday {FIXED}")
    assert "count as missing from now on: 'price'" in log
    empty = with_column(rows, "price", lambda *_: "")
    trained(empty, f"--init-from monday {FIXED}", output="twin")
    blank_test = with_column(test, "price", lambda *_: "")
    assert predicted(without_price(test)) == predicted(blank_test, "twin")

    trained(rows, f"--init-from out {FIXED}", output="wednesday")
    write_csv("a.csv", without_price(test))
    assert "no column 'price'" in refusal("predict --model-dir wednesday --data a.csv")
    changed = "train --data train.csv --init-from monday --dense shop --output new"
    assert "give 'shop' another" in refusal(changed, 2)
