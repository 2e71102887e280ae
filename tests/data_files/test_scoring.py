"""Scoring refuses data of another kind than training's, and writes files with named columns."""

import csv
import json
from pathlib import Path
from random import Random

import pyarrow.parquet as pq
import pytest
from sales import (
    csv_text,
    refusal,
    run,
    sales,
    scores,
    succeed,
    train,
    with_column,
    write,
    write_csv,
)


def visits(count, seed):
    random = Random(seed)
    return [
        row
        | {
            "zip_id": f"{random.randrange(300, 40_000, 97):05}",
            "brand": random.choice(["acme", "borg", "cyan", "dyna"]),
            "plan": random.choice(["free", "paid"]),
            "user": f"u{random.randrange(10**9)}",
            "day": f"2024-03-0{seed + 1}",
            "month": random.choice([["Jan", "Feb"], ["Mar", "Apr"], ["May", "Jun"]][seed]),
            "order": f"{random.randrange(10**8):09}",
            "age": random.randrange(5, 16),
            "tags": "|".join(random.sample(["red", "green", "blue", "new york"], 2)),
            "time": 1_700_000_000 + 86_400 * 30 * seed + random.randrange(86_400),
        }
        for row in sales(count, seed)
    ]


def changed(rows, column, change):
    return with_column(rows, column, lambda _, row: change(row[column]))


OPTIONS = "--dense price,time,age --multi-valued tags"
NEW = visits(400, seed=1)
MISTAKES = {
    "'price' has numbers about": changed(NEW, "price", lambda price: round(100 * price)),
    "'time' has numbers about": changed(NEW, "time", lambda seconds: seconds / 3600),
    "'zip_id' has training's values with other leading zeros": changed(NEW, "zip_id", int),
    "'brand' has training's values in another letter case": changed(NEW, "brand", str.title),
    "'plan' has numbers where": changed(NEW, "plan", lambda plan: int(plan == "paid")),
    "'plan' has none of the words": changed(NEW, "plan", lambda plan: plan[0]),
    "'tags' has lists, or other separators": changed(NEW, "tags", lambda x: x.replace("|", ";")),
    "'shop' is empty in every row": changed(NEW, "shop", lambda _: ""),
    "'user' has training's values in another letter case": changed(NEW, "user", str.upper),
    "'order' has training's values with other leading zeros": changed(NEW, "order", int),
    "'age' has the numbers of 'price'": [
        row | {"age": row["price"], "price": row["age"]} for row in NEW
    ],
    "'shop' has the values of 'brand'": [
        row | {"shop": row["brand"], "brand": row["shop"]} for row in NEW
    ],
}


def train_on_visits(options=""):
    train(write_csv("train.csv", visits(2000, seed=0)), f"{OPTIONS} {options}")


def test_a_column_of_another_kind_is_named_before_any_score_is_printed():
    train_on_visits()
    write_csv("fine.csv", visits(3000, seed=2))
    for cause, rows in MISTAKES.items():
        write_csv("new.csv", rows)
        assert cause in refusal("predict --model-dir out --data new.csv")
    write_csv("cents.csv", MISTAKES["'price' has numbers about"])
    for command in ("predict", "evaluate", "predict --output scores.csv"):
        assert "'cents.csv' is not like" in refusal(
            f"{command} --model-dir out --data fine.csv cents.csv"
        )
    assert not Path("scores.csv").exists()
    piped = Path("cents.csv").read_text()
    assert "'price'" in refusal("predict --model-dir out --data -", given=piped)
    assert len(succeed("predict --model-dir out --data - --allow-drift pri*", piped).split()) == 400


def test_training_refuses_such_evaluation_data_before_it_trains():
    write_csv("train.csv", visits(500, seed=0))
    write_csv("cents.csv", MISTAKES["'price' has numbers about"])
    job = f"train --holdout 0 --data train.csv --eval-data cents.csv {OPTIONS} --model lr"
    job += " --output out"
    for cluster in ("", "--server-num 1 --worker-num 2"):
        message = refusal(f"{job} {cluster}")
        assert "'price' has numbers about" in message
        assert "epoch 1" not in message
    for _ in range(2):
        assert json.loads(succeed(f"{job} --allow-drift price"))["eval"]["rows"] == 400


def test_new_ids_later_days_dearer_goods_and_narrow_selections_pass():
    train_on_visits()
    dearest = sorted(NEW, key=lambda row: -row["price"])[:30]
    one_brand = changed([row for row in NEW if row["plan"] == "paid"], "brand", lambda _: "echo")
    one_visitor = {"price": 9000, "user": "", "brand": "new brand", "shop": "501"}
    ranking = [row | one_visitor for row in NEW[:100]]
    for rows in (NEW, changed(NEW, "price", lambda price: 3 * price), dearest, one_brand, ranking):
        assert len(scores(write_csv("new.csv", rows))) == len(rows)


def test_further_training_refuses_ids_that_have_lost_their_zeros():
    train_on_visits()
    write_csv("next.csv", changed(NEW, "zip_id", int))
    job = "train --holdout 0 --data next.csv --init-from out --output next"
    assert "'zip_id' has" in refusal(job)
    succeed(f"{job} --allow-drift zip_id")


def test_a_forgotten_pipe_command_is_mentioned_and_never_run():
    write_csv("train.csv", changed(visits(500, seed=0), "brand", str.upper))
    train("train.csv", f"{OPTIONS} --format csv --pipe-command 'touch ran; tr A-Z a-z'")
    Path("ran").unlink()
    message = refusal("evaluate --model-dir out --data train.csv")
    assert "'brand'" in message
    assert "training used a --pipe-command" in message
    assert not Path("ran").exists()


def test_a_header_with_other_names_is_not_scored_and_nor_is_an_empty_file():
    rows = [{key: row[key] for key in ("label", "shop", "brand")} for row in NEW]
    train(write("a.csv", csv_text(rows, header=False)), "--columns label,shop,brand")
    unlabelled = csv_text([{"store": row["shop"], "make": row["brand"]} for row in rows])
    for text in ("sold,store,make\n" + Path("a.csv").read_text(), unlabelled):
        write("new.csv", text)
        assert "line 1: " in refusal("predict --model-dir out --data new.csv")
    assert len(scores(write("new.csv", "s99,echo\ns1,acme\n"))) == 2
    assert "no rows" in refusal(f"predict --model-dir out --data {write('empty.csv', '')}")


def test_evaluation_data_is_not_trained_on_by_accident_nor_then_called_held_out():
    write_csv("data/train.csv", sales(200))
    write_csv("data/test.csv", sales(200, seed=1))
    job = "train --holdout 0 --model lr --dense price --output out --overwrite"
    for data, held_out in [("'data/*.csv'", "data/test.csv"), ("data", "./data/test.csv")]:
        assert "data/test.csv' is under both" in refusal(
            f"{job} --data {data} --eval-data {held_out}", 2
        )
    done = run(f"{job} --data data/test.csv data/train.csv --eval-data data/test.csv")
    assert json.loads(done.stdout)["eval_is_held_out"] is False
    assert "held" not in (done.stderr + Path("out/report.html").read_text()).lower()
    assert train("data/train.csv", "--eval-data data/test.csv")["eval_is_held_out"] is True


def test_scores_are_written_under_their_names_and_text_stays_text():
    notes = ["=1+1", 'a,"b"\nc', "-5", ""]
    write_csv("new.csv", with_column(sales(4), "note", lambda i, _: notes[i]))
    train(write_csv("a.csv", sales(300)), "--dense price")
    printed = scores("new.csv")
    predict = "predict --model-dir out --data new.csv --keep note --output"
    assert succeed(f"{predict} scores.csv") + succeed(f"{predict} scores.parquet") == ""
    with open("scores.csv", newline="") as file:
        assert list(csv.reader(file)) == [
            ["note", "score"],
            *map(list, zip(["'=1+1", *notes[1:]], printed, strict=True)),
        ]
    table = pq.read_table("scores.parquet").to_pydict()
    assert table["note"] == [*notes[:3], None]
    assert table["score"] == pytest.approx(list(map(float, printed)), rel=1e-7)

    assert "--overwrite" in refusal(f"{predict} scores.csv", 2)
    assert "among --data" in refusal(f"{predict} new.csv --overwrite", 2)
    assert "must end in" in refusal(f"{predict} scores.xlsx", 2)
    train("a.csv", "--loss softmax --dense price")
    succeed(f"{predict} scores.parquet --overwrite")
    names = pq.read_schema("scores.parquet").names
    assert names == ["note", "class", "probability_0", "probability_1"]


def test_inspect_says_how_each_column_would_be_read():
    write("a.csv", "sold,price,shop,tags,note\nyes,2,a,[1 2],x\nno,,b,[2],y\nno,-7.5,a,[],z\n")
    lines = succeed("inspect a.csv --label sold --dense price --ignore note").splitlines()
    assert [line.split() for line in lines] == [
        ["3", "rows", "in", "1", "file,", "as", "csv"],
        [],
        ["Column", "Role", "Missing", "Distinct", "Range"],
        ["sold", "label", "0.0%", "2"],
        ["price", "number", "33.3%", "2", "-7.5", "to", "2"],
        ["shop", "category", "0.0%", "2"],
        ["tags", "list", "33.3%", "2"],
        ["note", "ignored"],
    ]
    assert "say which column is the label" in succeed("inspect a.csv")
    lines = succeed("inspect a.csv --label sold,note --weight price").splitlines()
    roles = {line.split()[0]: line.split()[1] for line in lines[3:]}
    assert (roles["sold"], roles["note"], roles["price"]) == ("label", "label", "weight")
