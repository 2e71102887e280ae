"""Rows count by their weights, in training and in every metric."""

import json
import math
from random import Random

import pytest
from clicks import auc_of, clicks, evaluated, predicted, rate_of, trained
from sales import refusal, succeed, with_column, write, write_csv

QUICK = "--dense price --ignore visitor --epochs 1 --batch-size 8"


def expected_metrics(scored):
    total = sum(weight for _, _, weight in scored)
    positive = sum(label * weight for _, label, weight in scored)
    rate = positive / total
    loss = -sum(w * math.log(p if label else 1 - p) for p, label, w in scored) / total
    constant = -rate * math.log(rate) - (1 - rate) * math.log(1 - rate)

    def precision_at(least):
        taken = [row for row in scored if row[0] >= least]
        return sum(label * w for _, label, w in taken) / sum(w for _, _, w in taken)

    return {
        "auc": auc_of(scored),
        "log_loss": loss,
        "constant_log_loss": constant,
        "normalized_entropy": loss / constant,
        "predicted_over_observed": sum(p * w for p, _, w in scored) / positive,
        "pr_auc": sum(w * precision_at(p) for p, label, w in scored if label) / positive,
    }


def test_every_metric_is_weighted_and_can_be_grouped_and_broken_down():
    def weighted(rows):
        rows = with_column(rows, "price", lambda _, row: round(row["price"], -1))  # For ties.
        return with_column(rows, "w", lambda i, _: 0.5 + i % 3)

    test = with_column(weighted(clicks(300, seed=1)), "day", lambda i, _: f"d{i % 2}")
    write_csv("test.csv", test)
    options = f"{QUICK} --weight w --eval-data test.csv --group shop --worker-num 2"
    summary, _ = trained(weighted(clicks(500)), options)
    scored = [(p, row["label"], row["w"]) for p, row in zip(predicted(test), test, strict=True)]

    def part(column, value):
        return [one for one, row in zip(scored, test, strict=True) if row[column] == value]

    groups = [part("shop", f"s{shop}") for shop in range(10)]
    groups = [(auc_of(one), sum(w for *_, w in one)) for one in groups if auc_of(one) is not None]
    grouped = sum(auc * weight for auc, weight in groups) / sum(weight for _, weight in groups)
    expected = expected_metrics(scored) | {"grouped_auc": grouped, "rows": 300, "bad_rows": 0}
    assert summary["eval"] == pytest.approx(expected, rel=1e-5)
    metrics = evaluated(test, "--group shop --by day")
    days = metrics.pop("by")
    assert metrics == pytest.approx(expected, rel=1e-5)
    assert list(days) == ["d0", "d1"]
    for day, given in days.items():
        wanted = expected_metrics(part("day", day))
        assert {key: given[key] for key in wanted} == pytest.approx(wanted, rel=1e-5)
    unweighted = [{key: value for key, value in row.items() if key != "w"} for row in test]
    assert evaluated(unweighted)["auc"] == pytest.approx(auc_of([(p, y, 1) for p, y, _ in scored]))


@pytest.mark.parametrize("how", ["--negative-rate 0.2", "--weight w"])
def test_sampled_negatives_give_predictions_on_the_true_scale(how):
    def sampled(rows):
        return [row for i, row in enumerate(rows) if row["label"] or i % 5 == 0]

    whole, test = clicks(6000, bias=-3), clicks(6000, seed=1, bias=-3)
    rows = sampled(whole)
    if how == "--weight w":
        rows = with_column(rows, "w", lambda _, row: 1 if row["label"] else 5)
    summary, _ = trained(rows, f"--dense price --ignore visitor {how}")
    scores = predicted(test)
    assert sum(scores) / len(scores) == pytest.approx(rate_of(whole), rel=0.08)
    assert summary["holdout"]["predicted_over_observed"] == pytest.approx(1, abs=0.08)
    on_whole = evaluated(test)
    assert "negative_rate" not in on_whole
    on_sample = evaluated(sampled(test), "--negative-rate 0.2" if how == "--weight w" else "")
    assert on_sample["negative_rate"] == 0.2
    assert on_sample["log_loss"] == pytest.approx(on_whole["log_loss"], rel=0.03)


def test_a_libsvm_label_may_carry_its_weight():
    write("rows", "1:3 5:1\n0:1 5:1\n" * 40)
    succeed("train --data rows --format libsvm --model lr --epochs 1 --output out")
    scores = succeed("predict --model-dir out --data rows").split()
    assert [float(score) for score in scores] == pytest.approx([0.75] * 80, abs=0.02)
    metrics = json.loads(succeed("evaluate --model-dir out --data rows"))
    assert metrics["predicted_over_observed"] == pytest.approx(1, abs=0.03)


@pytest.mark.parametrize(
    ("weight", "cause"),
    [("-1", "is not from 0 to"), ("", "weight"), ("heavy", "'heavy'"), ("inf", "finite")],
)
def test_a_bad_weight_is_named(weight, cause):
    write("a.csv", f"label,shop,w\n1,a,1\n0,b,{weight}\n")
    message = refusal("train --data a.csv --weight w --model lr --output out")
    assert "line 3, column 'w'" in message
    assert cause in message


def test_weights_that_cannot_be_meant_are_refused():
    write("a.csv", "label,shop,w\n1,a,0\n0,b,0\n")
    job = "train --data a.csv --model lr --output out"
    assert "every row has the weight 0" in refusal(f"{job} --weight w")
    assert "no column 'x' for --weight" in refusal(f"{job} --weight x", 2)
    assert "a label already" in refusal(f"{job} --weight label", 2)
    assert "only for the logistic loss" in refusal(f"{job} --negative-rate 0.1 --loss squared", 2)


@pytest.mark.long_training
def test_several_labels_get_an_output_each():
    def with_buys(rows):
        return with_column(
            rows, "buy", lambda i, row: int(Random(i).random() < 0.02 * row["price"])
        )

    test = with_buys(clicks(1000, seed=1))
    write_csv("test.csv", test)
    options = "--dense price --ignore visitor --label label --label buy --eval-data test.csv"
    summary, _ = trained(with_buys(clicks(800)), f"{options} --embedding-dim 2", "fm")
    scores = predicted(test)
    for position, name in enumerate(["label", "buy"]):
        scored = [(p, row[name], 1) for p, row in zip(scores[position::2], test, strict=True)]
        metrics = summary["eval"]["labels"][name]
        assert metrics["auc"] == pytest.approx(auc_of(scored), abs=1e-5)
        assert metrics["auc"] > 0.72
        assert metrics["predicted_over_observed"] == pytest.approx(1, abs=0.1)
    succeed("predict --model-dir out --data test.csv --output scores.csv")
    with open("scores.csv") as written:
        assert written.readline() == "score_label,score_buy\n"


def test_several_numbers_are_each_predicted_in_their_own_units():
    rows = with_column(clicks(400), "cents", lambda _, row: 100 * row["price"])
    rows = with_column(rows, "change", lambda _, row: 1 - row["price"] / 100)
    options = "--dense price --ignore visitor,label --label cents,change --loss squared"
    trained(rows, f"{options} --holdout 0 --epochs 60 --batch-size 8 --learning-rate 0.5")
    scores = predicted(rows[:20])
    assert scores[0::2] == pytest.approx([row["cents"] for row in rows[:20]], abs=100)
    assert scores[1::2] == pytest.approx([row["change"] for row in rows[:20]], abs=0.01)
