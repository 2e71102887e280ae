"""Smaller models, and the vectors of categories."""

import json
import re
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sales import refusal, run, sales, scores, succeed, with_column, write, write_csv

ROWS = with_column(sales(2000), "item", lambda n, _: f"é {n % 900}")
ROWS = with_column(ROWS, "tags", lambda n, _: f"a{n % 2}|b{n % 3}")


@pytest.fixture(autouse=True)
def model(in_own_folder):
    write_csv("rows.csv", ROWS)
    succeed(
        "train --data rows.csv --dense price --multi-valued tags --model fm --min-count 1 "
        "--embedding-dim 64 --epochs 1 --output out"
    )


@pytest.mark.parametrize(("dtype", "error"), [("float16", 1e-3), ("int8", 1e-2)])
def test_a_smaller_model_scores_nearly_alike_and_the_loss_in_quality_is_reported(dtype, error):
    done = run(f"export --model-dir out --dtype {dtype} --data rows.csv --output small")
    assert done.stdout == "small/model.flotilla\n", done.stderr
    before, after = re.search(r"log loss went from (\S+) to (\S+) ", done.stderr).groups()
    for model, reported in (("out", before), ("small", after)):
        metrics = json.loads(succeed(f"evaluate --model-dir {model} --data rows.csv"))
        assert f"{metrics['log_loss']:.6f}" == reported
    exact, near = ([float(s) for s in scores("rows.csv", model)] for model in ("out", "small"))
    assert exact != near == pytest.approx(exact, abs=error)
    saved = Path("out/model/model.flotilla").stat().st_size
    saved -= Path("small/model.flotilla").stat().st_size
    assert saved > 900 * 64 * (1.6 if dtype == "float16" else 2.6)
    assert f"64 float32, stored as {dtype}" in succeed("inspect small")
    succeed("export --model-dir small --format npy --output arrays")

    assert "exists already" in refusal(f"export --model-dir out --dtype {dtype} --output small", 2)
    words = f"export --model-dir out --dtype {dtype} --output out/model --overwrite"
    assert "the model's own folder" in refusal(words, 2)


def test_each_category_is_written_once_with_the_models_own_vector():
    write_csv("more.csv", [ROWS[0] | {"item": "new"}])
    done = run(
        "export --model-dir out --format parquet --data rows.csv more.csv --output v.parquet"
    )
    assert "left out 1 categories" in done.stderr
    table = pq.read_table("v.parquet")
    assert pa.types.is_fixed_size_list(table.schema.field("vector").type)
    found = {(row["column"], row["value"]): row["vector"] for row in table.to_pylist()}
    expected = {(name, row[name]) for row in ROWS for name in ("shop", "item")}
    expected |= {("tags", tag) for row in ROWS for tag in row["tags"].split("|")}
    assert len(found) == table.num_rows and found.keys() == expected

    succeed("export --model-dir out --format npy --output arrays")
    stored = Path("arrays.embedding.vectors.npy").read_bytes()[-len(found) * 64 * 4 :]
    numbers = memoryview(stored).cast("f").tolist()
    assert sorted(found.values()) == sorted(numbers[i : i + 64] for i in range(0, len(numbers), 64))

    words = "export --model-dir out --format parquet --data items.csv --output i.parquet"
    for text in ("item\né 7\n", "size;item\n3;é 7\n", "Our catalogue\nitem\tsize\né 7\t3\n"):
        write("items.csv", text)
        succeed(f"{words} --overwrite")
        assert pq.read_table("i.parquet")["vector"].to_pylist() == [found["item", "é 7"]]
    write("items.csv", "product\né 7\n")
    assert "has no header that names any of" in refusal(f"{words} --overwrite")
    assert "needs --data" in refusal(
        "export --model-dir out --format parquet --output w.parquet", 2
    )
