"""No result depends on how the rows are packed or sorted, and damage is never read past."""

import bz2
import gzip
import io
import json
import lzma
import signal
import subprocess
import zipfile
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import feather
from sales import (
    COMMAND,
    csv_text,
    model_of,
    refusal,
    run,
    sales,
    succeed,
    train,
    with_column,
    write,
    write_csv,
    write_jsonl,
)


def zipped(contents, *others):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("__MACOSX/._rows.csv", b"\0")
        for name in ("rows.csv", *others):
            archive.writestr(name, contents)
    return file.getvalue()


PACKERS = {
    "gz": gzip.compress,
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zst": lambda contents: pa.compress(contents, "zstd", asbytes=True),
}
SHUFFLED = "--dense price --shuffle-buffer 100 --epochs 2"


def test_every_packing_gives_the_plain_files_model():
    rows = sales(1500)
    text = csv_text(rows).encode()
    expected = model_of(write("twin.csv", text), SHUFFLED)
    for suffix, pack in PACKERS.items():
        joined = pack(text[:9000]) + pack(text[9000:])
        assert model_of(write(f"a.csv.{suffix}", joined), SHUFFLED) == expected, suffix
    assert model_of(write("a.csv.zip", zipped(text)), SHUFFLED) == expected
    assert model_of("a.csv.xz", f"{SHUFFLED} --format csv --pipe-command cat") == expected
    write_jsonl("parts/0.jsonl", rows[:700])
    write("parts/1.jsonl.gz", gzip.compress(Path(write_jsonl("rest", rows[700:])).read_bytes()))
    assert model_of("parts", SHUFFLED) == expected


@pytest.mark.parametrize("suffix", PACKERS)
def test_a_stream_that_is_damaged_or_cut_short_is_an_error(suffix):
    first = PACKERS[suffix](csv_text(sales(300)).encode())
    second = PACKERS[suffix](csv_text(sales(300), header=False).encode())
    forms = [first + second[:-3], first + second[:3], first + b"?" + second[1:], b"?" + first[1:]]
    forms.append(first + bytes(len(second) // 4 * 4))
    # pyarrow writes zstd without the checksum that would show a changed byte.
    if suffix != "zst":
        forms.append(first + second[:-6] + bytes([second[-6] ^ 1]) + second[-5:])
    for contents in forms:
        name = write(f"a.csv.{suffix}", contents)
        message = refusal(f"train --data {name} --model lr --output out")
        assert name in message
        assert "damaged" in message or "cut short" in message


def test_a_zip_file_must_be_whole_and_hold_one_file():
    text = csv_text(sales(300))
    whole = zipped(text)
    middle = len(whole) // 2
    for contents, cause in [
        (whole[:-30], "damaged"),
        (whole[:middle] + bytes([whole[middle] ^ 1]) + whole[middle + 1 :], "a.csv.zip"),
        (zipped(text, "test.csv"), "holds 2 files"),
        (zipped(text, "[Content_Types].xml"), "is a spreadsheet"),
    ]:
        name = write("a.csv.zip", contents)
        assert cause in refusal(f"train --data {name} --model lr --output out")


@pytest.mark.long_training
@pytest.mark.parametrize("cluster", ["", "--server-num 1 --worker-num 2 --mode geo"])
def test_rows_that_are_sorted_by_label_train_as_well_as_shuffled_ones(cluster):
    rows = sales(12_000)
    write_csv("test.csv", sales(2000, seed=1))
    write_csv("mixed.csv", rows)
    write("sorted.csv.gz", gzip.compress(csv_text(sorted(rows, key=lambda r: r["label"])).encode()))
    options = f"--dense price --eval-data test.csv --shuffle-buffer 256 --batch-size 32 {cluster}"
    mixed, in_order = (train(name, options)["eval"] for name in ("mixed.csv", "sorted.csv.gz"))
    assert in_order["log_loss"] == pytest.approx(mixed["log_loss"], abs=0.01)


@pytest.mark.parametrize("cluster", ["", "--server-num 2 --worker-num 2"])
def test_a_pipe_command_runs_once_for_each_file_of_a_job(cluster):
    for name in ("a", "b", "test"):
        write_csv(name, sales(400))
    pipe = """--pipe-command 'echo "$1" >>runs; cat'"""
    train("a b", f"--format csv --eval-data test {SHUFFLED} {pipe} {cluster}")
    assert sorted(Path("runs").read_text().split()) == ["a", "b", "test"]
    assert sorted(path.name for path in Path().iterdir()) == ["a", "b", "out", "runs", "test"]


def write_parts(form, rows):
    """Writes parts of very different sizes. In CSV, each has its columns in another order."""
    for number, part in enumerate([rows[:700], rows[700:2500], rows[2500:2501], rows[2501:]]):
        path = f"parts/day={number}/rows"
        names = sorted(rows[0], reverse=number % 2 == 1) if number else list(rows[0])
        if form == "csv":
            write_csv(path, [{name: row[name] for name in names} for row in part])
        elif form == "jsonl":
            write_jsonl(path, part)
        elif form == "parquet":
            pq.write_table(pa.Table.from_pylist(part), write(path, ""), row_group_size=150)
        else:
            write(path, "".join(f"{row['label']} {row['shop'][1:]}:1\n" for row in part))


@pytest.mark.parametrize(
    ("form", "options"),
    [
        pytest.param("csv", "--dense price --shuffle-buffer 256", marks=pytest.mark.long_training),
        ("csv", "--dense price --no-shuffle"),
        pytest.param("parquet", "--shuffle-buffer 256", marks=pytest.mark.long_training),
        pytest.param("jsonl", "", marks=pytest.mark.long_training),
        ("libsvm", "--shuffle-buffer 256"),
    ],
)
def test_processes_with_no_common_launcher_share_one_run_of_a_pipe_command(form, options):
    # The notes make trainer 0's rows too many for one round of the exchange.
    write_parts(form, with_column(sales(3300), "note", lambda number, _: "ab"[number % 2] * 2000))
    write("held/day=9/rows", Path("parts/day=3/rows").read_bytes())
    job = f"--data parts --eval-data held --format {form} --model lr --epochs 2 {options}"
    cluster = "--server-num 2 --worker-num 3"
    plain = json.loads(succeed(f"train {job} {cluster} --output plain"))
    pipe = """--pipe-command 'echo "$1" >>runs; cat'"""
    succeed(f"launch {cluster} -- {COMMAND} train {job} {pipe} --output piped")

    files = ["held/day=9/rows", *(f"parts/day={number}/rows" for number in range(4))]
    assert sorted(Path("runs").read_text().split()) == files
    assert json.loads(Path("piped/summary.json").read_text())["eval"] == plain["eval"]
    plain_state, piped_state = (
        Path(f"{folder}/state/persistables.flotilla").read_bytes() for folder in ("plain", "piped")
    )
    assert piped_state == plain_state


@pytest.mark.parametrize("name", ["a.parquet", "a.feather", "a.jsonl", "a.csv.xz", "a.csv.zip"])
def test_a_job_that_is_killed_within_an_epoch_ends_with_the_same_bits(name):
    rows = sales(1000)
    pq.write_table(pa.Table.from_pylist(rows), "a.parquet", row_group_size=300)
    feather.write_feather(pa.Table.from_pylist(rows), "a.feather", chunksize=300)
    write_jsonl("a.jsonl", rows)
    write("a.csv.xz", lzma.compress(csv_text(rows).encode()))
    write("a.csv.zip", zipped(csv_text(rows)))
    job = f"train --holdout 0 --data {name} --model lr --batch-size 10 {SHUFFLED}"
    assert run(f"{job} --output whole").returncode == 0

    # The trace of the steps that are left would overfill the pipe, so the job cannot finish.
    watched = f"{job} --output killed --checkpoint-every 13 --log-level trace"
    with subprocess.Popen(
        [COMMAND, *watched.split()], stderr=subprocess.PIPE, text=True
    ) as process:
        assert any("saved step" in line for line in process.stderr)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    assert "resuming from" in run(f"{job} --output killed").stderr
    whole, killed = (Path(f"{folder}/model/model.flotilla") for folder in ("whole", "killed"))
    assert killed.read_bytes() == whole.read_bytes()
