"""A table gives the ids and the model of its CSV twin."""

import datetime
import decimal
import re
import signal
import subprocess
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import feather, ipc
from sales import (
    COMMAND,
    model_of,
    refusal,
    sales,
    scores,
    succeed,
    train,
    with_column,
    write,
    write_csv,
)

START = datetime.datetime(2024, 3, 1)  # noqa: DTZ001
SPARK_VECTOR = pa.struct(
    [
        ("type", pa.int8()),
        ("size", pa.int32()),
        ("indices", pa.list_(pa.int32())),
        ("values", pa.list_(pa.float64())),
    ]
)


def write_parquet(path, rows, **options):
    write(path, b"")
    pq.write_table(pa.Table.from_pylist(rows), path, **options)
    return path


def sparse(size, index):
    return {"type": 0, "size": size, "indices": [index], "values": [0.5]}


def dense(*values):
    return {"type": 1, "values": list(values)}


def at_hour(hours):
    return START + datetime.timedelta(hours=hours)


# Each column has its type, its value for a small number, and the twin's text for that number.
CATEGORIES = {
    "small": (pa.int8(), lambda n: n - 3, lambda n: f"{n - 3}.0"),
    "huge": (pa.uint64(), lambda n: 2**64 - 1 - n, lambda n: 2**64 - 1 - n),
    "flag": (pa.bool_(), lambda n: n % 2 == 0, lambda n: n % 2 == 0),
    "coded": (pa.dictionary(pa.int16(), pa.string()), "v{}".format, "v{}".format),
    "long_text": (
        pa.large_string(),
        lambda n: "é" * 200 * n + "NA",
        lambda n: "é" * 200 * n + "NA",
    ),
    "bytes": (pa.binary(), lambda n: bytes([0xFF, n]), "FF{:02X}".format),
    "byte": (pa.binary(1), lambda n: bytes([n + 8]), lambda n: f"{n + 8:02X}"),
    "count": (pa.decimal128(20, 0), decimal.Decimal, str),
    "day": (pa.date32(), lambda n: at_hour(24 * n).date(), lambda n: at_hour(24 * n).date()),
    "hour": (pa.timestamp("ns"), at_hour, at_hour),
    "zoned": (pa.timestamp("ms", "UTC"), at_hour, lambda n: f"{at_hour(n + 1):%FT%T}.000+01:00"),
    "tags": (pa.list_(pa.string()), lambda n: ["a b", "c|d"][:n], lambda n: ["a b", "c|d"][:n]),
    "seen": (pa.large_list(pa.int64()), lambda n: list(range(n)), lambda n: list(range(n))),
}
NUMBERS = {
    "single": (pa.float32(), lambda n: n / 10, lambda n: n / 10),
    "money": (pa.decimal128(9, 2), lambda n: decimal.Decimal(n) / 4, lambda n: n / 4),
    "fixed": (pa.list_(pa.float32(), 2), lambda n: [n / 5, 1.5], lambda n: [n / 5, 1.5]),
    "array": (pa.list_(pa.float64()), lambda n: [n / 7, -n, 2], lambda n: [n / 7, -n, 2]),
    "one_hot": (SPARK_VECTOR, lambda n: sparse(1000, n), "(1000,[{}],[0.5])".format),
    "assembled": (
        SPARK_VECTOR,
        lambda n: dense(n, 2) if n % 2 else sparse(2, 1),
        lambda n: [n, 2] if n % 2 else [0, 0.5],
    ),
}


def every_type():
    """Returns a table and its twin's rows. Each column is missing in some rows."""
    rows = sales(600)
    table = pa.Table.from_pylist(rows)
    for place, (name, (kind, value_of, text_of)) in enumerate((CATEGORIES | NUMBERS).items()):
        numbers = [None if (i + place) % 11 == 0 else (i * 5 + place) % 7 for i in range(len(rows))]
        values = [None if n is None else value_of(n) for n in numbers]
        table = table.append_column(name, pa.array(values, kind))
        for row, n in zip(rows, numbers, strict=True):
            row[name] = "" if n is None else text_of(n)
    return table, rows


def test_every_type_gives_the_twins_model_in_every_encoding():
    table, rows = every_type()
    write_csv("twin.csv", rows)
    expected = model_of("twin.csv", f"--dense price,{','.join(NUMBERS)}")
    pq.write_table(table, "a.parquet", row_group_size=70)
    assert scores("a.parquet") == expected

    feather.write_feather(table, "a.feather", chunksize=90, compression="zstd")
    with ipc.new_stream("a.arrows", table.schema) as stream:
        stream.write_table(table, max_chunksize=50)
    for name in ("a.parquet", "a.feather", "a.arrows"):
        assert model_of(name) == expected, name
    roles = dict(re.findall(r"^(\w+)  +(\S+(?: \S+)?)", succeed("inspect a.parquet"), re.MULTILINE))
    assert [roles[name] for name in NUMBERS] == [
        "number",
        "number",
        "2 numbers",
        "3 numbers",
        "sparse vector",
        "2 numbers",
    ]


def test_a_time_may_be_a_number_and_a_float_a_category():
    rows = with_column(sales(300), "at", lambda i, _: at_hour(i))
    rows = with_column(rows, "user", lambda i, _: float(i % 9))
    write_parquet("a.parquet", rows)
    twin = with_column(rows, "at", lambda i, _: 1709251200 + 3600 * i)
    write_csv("twin.csv", with_column(twin, "user", lambda i, _: i % 9))
    expected = model_of("twin.csv", "--dense price,at")
    assert model_of("a.parquet", "--dense at --categorical user") == expected


@pytest.mark.parametrize("cluster", ["", "--server-num 2 --worker-num 3"])
def test_partitioned_parts_that_differ_in_order_and_type_give_the_twins_model(cluster):
    days = ["1%3A00", "2", "__HIVE_DEFAULT_PARTITION__"]
    rows = sales(1800)
    twin = []
    for number, day in enumerate(days):
        part = rows[600 * number : 600 * (number + 1)]
        if number == 1:
            part = with_column(part, "price", lambda _, row: round(row["price"]))
        twin += with_column(part, "day", lambda *_, number=number: ["1:00", "2", ""][number])
        part = with_column(part, "__index_level_0__", lambda i, _: i)
        if number == 2:
            part = [dict(reversed(row.items())) for row in part]
        write_parquet(f"logs/day={day}/part-0.snappy.parquet", part, row_group_size=170)
    write("logs/_SUCCESS", "")
    write_csv("twin.csv", twin)
    options = f"--shuffle-buffer 100 --epochs 2 {cluster}"
    assert model_of("logs", options) == model_of("twin.csv", f"--dense price {options}")
    assert scores("logs") == scores("twin.csv")
    assert "no column 'day'" in refusal(
        f"predict --model-dir out --data {write_parquet('new.parquet', rows)}"
    )


def test_a_struct_gives_the_columns_that_a_nested_object_does():
    rows = with_column(
        sales(200), "user", lambda i, _: {"age": i % 40 + 0.5, "seen": [{"id": i % 5}]}
    )
    flat = [
        {key: row[key] for key in ("label", "price", "shop")}
        | {"user.age": row["user"]["age"], "user.seen.id": [row["user"]["seen"][0]["id"]]}
        for row in rows
    ]
    write_csv("twin.csv", flat)
    expected = model_of("twin.csv", "--dense price,user.age")
    assert model_of(write_parquet("a.parquet", rows)) == expected


def test_a_column_that_cannot_be_read_is_named_and_is_not_decoded_once_ignored():
    table = pa.Table.from_pylist(sales(100))
    pairs = pa.array([[("k", "only in this column")]] * 100, pa.map_(pa.string(), pa.string()))
    pq.write_table(
        table.append_column("extra", pairs),
        "a.parquet",
        compression="none",
        write_page_checksum=True,
        write_statistics=False,
    )
    assert "the column 'extra' has the type map<" in refusal(
        "train --data a.parquet --model lr --output out"
    )
    with open("a.parquet", "rb") as file:
        whole = file.read()
    write("b.parquet", whole.replace(b"only in this", b"ONLY IN THIS"))
    assert train("b.parquet", "--ignore extra")["examples"] == 100

    write("c.parquet", whole.replace(b"s17", b"x17"))
    for name, contents in {"d.parquet": whole[:-20], "e.parquet": b"", "c.parquet": None}.items():
        if contents is not None:
            write(name, contents)
        assert name in refusal(f"train --data {name} --model lr --ignore extra --output other")


def test_ids_that_pandas_made_floats_stay_ids_and_a_short_vector_is_a_bad_row():
    rows = with_column(sales(300), "user_id", lambda i, _: float(i % 9) if i % 7 else None)
    rows = with_column(rows, "vector", lambda i, _: [i / 7, 0.5, 1.5][: 2 if i == 5 else 3])
    described = succeed(f"inspect {write_parquet('000000_0', rows)}")
    assert re.search(r"user_id +category.*\nvector +3 numbers", described)
    assert "row 6, column 'vector': there are 2 numbers" in described


def test_a_delta_lake_is_refused_since_its_folder_keeps_deleted_rows():
    write_parquet("lake/a.parquet", sales(50))
    write("lake/_delta_log/0.json", "{}")
    assert "'lake' has _delta_log" in refusal("train --data lake --model lr --output out", 2)


def test_a_bad_row_is_named_by_its_number():
    rows = sales(300)
    rows[250]["label"] = None
    write_parquet("a.parquet", rows, row_group_size=100)
    assert "a.parquet, row 251, column 'label'" in refusal(
        "train --data a.parquet --model lr --output out"
    )
    assert train("a.parquet", "--max-bad-rows 1")["examples"] == 299


# A table is cut into pieces of at least 8,192 rows, and these make five.
MANY_ROWS = 40_000


@pytest.mark.parametrize("name", ["a.parquet", "a.feather"])
@pytest.mark.parametrize("cluster", ["", "--server-num 1 --worker-num 2"])
def test_row_groups_that_are_read_side_by_side_give_the_twins_model(name, cluster):
    rows = sales(MANY_ROWS)
    pq.write_table(pa.Table.from_pylist(rows), "a.parquet", row_group_size=3000)
    feather.write_feather(pa.Table.from_pylist(rows), "a.feather", chunksize=4500)
    write_csv("twin.csv", rows)
    options = f"--shuffle-buffer 300 --epochs 1 {cluster}"
    assert model_of(name, options) == model_of("twin.csv", f"--dense price {options}")


def test_trainers_with_no_common_launcher_share_a_table_by_its_row_groups():
    write_parquet("a.parquet", sales(MANY_ROWS), row_group_size=3000)
    job = "train --holdout 0 --data a.parquet --model lr --epochs 1"
    cluster = "--server-num 1 --worker-num 3"
    succeed(f"{job} {cluster} --output together")
    succeed(f"launch {cluster} -- {COMMAND} {job} --output apart")
    together, apart = (Path(f"{folder}/model/model.flotilla") for folder in ("together", "apart"))
    assert apart.read_bytes() == together.read_bytes()


def test_the_first_bad_row_is_named_whichever_thread_reads_it():
    rows = sales(MANY_ROWS)
    for number in (17_999, 18_000, 39_000):
        rows[number]["label"] = None
    write_parquet("a.parquet", rows, row_group_size=3000)
    assert "a.parquet, row 18000, column 'label'" in refusal(
        "train --data a.parquet --model lr --output out"
    )
    assert train("a.parquet", "--max-bad-rows 3 --epochs 1")["examples"] == MANY_ROWS - 3


def test_a_file_of_another_format_among_the_parts_is_refused_by_name():
    write_parquet("logs/a.parquet", sales(50))
    write_csv("logs/b", sales(50))
    assert "'logs/b' is not parquet" in refusal("train --data logs --model lr --output out")
    write_csv("logs/c.csv", sales(50))
    assert "'logs/c.csv' is csv" in refusal("train --data logs --model lr --output out", 2)
    assert "pass --format parquet" in refusal(
        "train --data logs/a.parquet --format csv --model lr --output out", 2
    )


def test_a_table_may_come_through_a_pipe_command_or_be_converted_by_one():
    write_csv("twin.csv", sales(200))
    write_parquet("a.parquet", sales(200))
    expected = model_of("a.parquet")
    assert (
        model_of("store://bucket/a", "--format parquet --pipe-command 'cat a.parquet'") == expected
    )
    converted = "--format csv --dense price --pipe-command 'cat twin.csv'"
    assert model_of("a.parquet", converted) == expected


def test_files_with_no_rows_are_named():
    train(write_csv("full.csv", sales(100)))
    for name in ("a.parquet", "b.parquet"):
        pq.write_table(pa.Table.from_pylist(sales(1)).slice(0, 0), name)
    assert "the data has no rows in 'a.parquet'" in refusal("inspect a.parquet")
    assert "no rows in 'a.parquet', nor in the rest of its 2 files" in refusal(
        "predict --model-dir out --data a.parquet b.parquet"
    )
    for name in ("empty.csv", "empty.jsonl"):
        write(name, "")
        assert f"no rows in '{name}'" in refusal(f"train --data {name} --model lr --output new")


def test_arrows_threads_leave_a_launchers_signals_alone():
    pq.write_table(pa.Table.from_pylist(sales(1000)), "a.parquet")
    job = "train --holdout 0 --data a.parquet --model lr --output out --server-num 1 --worker-num 1"
    words = [COMMAND, *job.split(), "--epochs", "1000000000"]
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True) as launcher:
        has_begun = any("epoch 1 of" in line for line in launcher.stderr)
        statuses = [
            path.read_text() for path in Path(f"/proc/{launcher.pid}/task").glob("*/status")
        ]
        launcher.terminate()
        launcher.communicate(timeout=100)
    assert has_begun
    masks = [int(re.search(r"SigBlk:\s*(\w+)", status)[1], 16) for status in statuses]
    assert len(masks) > 1
    assert all(mask >> (signal.SIGTERM - 1) & 1 for mask in masks)
