"""`train --follow` and `--publish-every`, with a server that follows them."""

import gzip
import json
import os
import signal
import threading
import time
from pathlib import Path
from random import Random

import pytest
from live import Command, Server, columns_of, drop, files_done, wait_for_files, wait_until
from sales import csv_text, refusal, sales, scores, succeed, with_column, workload, write, write_csv

FOLLOW = "train --follow --data logs --format csv --dense price --model fm --min-count 1"
QUICK = "--settle 0 --publish-every 0.01"


def day(number, count=400):
    """Most of its users are new, so a file changes few of a table's rows."""
    random = Random(number)
    return with_column(sales(count, number), "user", lambda *_: f"u{random.randrange(10**6)}")


def follow(running, options=QUICK, output="out"):
    Path("logs").mkdir(exist_ok=True)
    return Command(running, f"{FOLLOW} {options} --output {output}")


def published(output="out"):
    manifests = Path(output).glob("published/version-*/model.flotilla")
    return sorted(int(path.parent.name.removeprefix("version-")) for path in manifests)


def test_a_file_that_is_dropped_in_changes_the_scores_within_seconds(running):
    job = follow(running, "--publish-every 1")
    server = Server(running)
    write_csv("logs/a.csv", day(0))
    first = wait_until("a version", server.version)
    before = server.scores(columns_of(day(1)))
    write_csv("logs/b.csv", day(1))
    start = time.monotonic()
    wait_until("a new version", lambda: server.version() != first)
    print(f"The scores changed after {time.monotonic() - start:.1f} s.")
    after = server.scores(columns_of(day(1)))
    assert before != after == [float(score) for score in scores("logs/b.csv")]
    assert "as a delta" in job.wait_for("published version 2.*")[0]
    assert "file 2, 'b.csv', has 400 rows; before training on it, log loss" in job.log
    second = files_done()[1]
    earlier = f"evaluate --data logs/b.csv --model-dir out/published/version-{int(first):06}"
    assert second["before"]["log_loss"] == pytest.approx(json.loads(succeed(earlier))["log_loss"])
    assert job.stop() == 75
    assert "with only what has changed since" in succeed("inspect out")
    assert "with seed 0 instead of 1" in refusal(f"{FOLLOW} --seed 1 --output out", code=2)
    assert "follow true" in refusal(f"{FOLLOW.replace('--follow', '')} --output out", code=2)


def test_no_file_is_taken_half_written_or_twice_and_a_bad_one_waits(running):
    options = f"{QUICK} --batch-size 200"
    job = follow(running, options)
    drop("a.csv", day(0))
    wait_for_files(1)
    lines = csv_text(day(1)).splitlines(keepends=True)
    with Path("logs/b.csv").open("w") as open_file:
        open_file.writelines(lines[:100])
        open_file.flush()
        write_csv("logs/c.csv.tmp", day(2))
        packed = gzip.compress(csv_text(day(3)).encode())
        write("logs/d.csv.gz", packed[: len(packed) // 2])
        drop("e.csv", [*day(4), day(4)[0] | {"price": "dear"}])
        job.wait_for("'d.csv.gz' is left out until it changes")
        job.wait_for("'e.csv' is left out until it changes: .*line 402, column 'price'")
        assert len(files_done()) == 1
        open_file.writelines(lines[100:])
    write("logs/d.csv.gz", packed)
    drop("e.csv", day(4))
    job.wait_for("saved step 8 ")

    Path("logs/old").mkdir()
    Path("logs/a.csv").rename("logs/old/first.csv")
    write("logs/b.csv.gz", gzip.compress(Path("logs/b.csv").read_bytes()))
    os.utime("logs/d.csv.gz")
    with Path("logs/e.csv").open("a") as grown:
        grown.write(lines[1])
    job.wait_for("'e.csv' has grown")
    job.stop(signal.SIGKILL)
    follow(running, options)
    drop("z.csv", day(5))
    wait_until("the last file", lambda: any(file["name"] == "z.csv" for file in files_done()))
    assert sorted(file["name"][0] for file in files_done()) == list("abdez")
    assert files_done()[-1]["examples"] == 5 * 400


@pytest.mark.parametrize("options", ["", "--overwrite"])
def test_a_stray_file_or_an_emptied_column_is_left_out_and_hinders_no_restart(running, options):
    words = f"{FOLLOW.replace('--format csv', '')} {QUICK} {options} --output out"
    Path("logs").mkdir()
    assert "--format is required, unless the folder already has" in refusal(words, code=2)
    drop("a.csv", day(0))
    job = Command(running, words)
    wait_for_files(1)
    write("logs/_manifest.json", "{}\n")
    Path("logs/_manifest.json").rename("logs/manifest.json")
    drop("b.csv", with_column(day(1), "price", lambda *_: ""))
    job.wait_for("'manifest.json' is left out")
    job.wait_for("'b.csv' is left out until it changes: .*'price' is empty in every row")
    assert job.stop() == 75
    drop("c.csv", day(2))
    Command(running, words).wait_for("file 2, 'c.csv'")


@pytest.mark.parametrize("change", ["moved", "grown"])
def test_a_file_that_changes_while_the_job_is_down_has_no_row_trained_on_twice(running, change):
    options = f"{QUICK} --batch-size 1"
    job = follow(running, options)
    rows = workload(20_000, 5000)
    drop("a.csv", day(0, rows))
    job.wait_for("saved step [1-9]")
    assert job.stop() == 75 and not files_done()
    if change == "moved":
        Path("logs/a.csv").rename("logs/b.csv")
    else:
        with Path("logs/a.csv").open("a") as grown:
            grown.write(csv_text(day(1)).partition("\n")[2])
    drop("z.csv", day(2))
    follow(running, options)
    wait_until("the last file", lambda: any(file["name"] == "z.csv" for file in files_done()))
    expected = [("b.csv", rows), ("z.csv", rows + 400)] if change == "moved" else [("z.csv", 400)]
    assert [(file["name"], file["examples"]) for file in files_done()] == expected


@pytest.mark.parametrize("shape", ["", "--server-num 2 --worker-num 2"])
def test_kills_change_no_bit_and_every_row_is_trained_on_once(running, shape):
    options = f"{QUICK} --batch-size 4 --max-rows 600 {shape}"
    drop("0.csv", day(0))
    jobs = {output: follow(running, options, output) for output in ("calm", "out")}
    for output in jobs:
        wait_for_files(1, output)
    random = Random(1)
    for number in range(1, 5):
        drop(f"{number}.csv", day(number))
        jobs["out"].wait_for(f"file {number + 1}, ")
        time.sleep(random.uniform(0, 0.1))  # This chooses the moment, and waits for nothing.
        jobs["out"].stop(signal.SIGKILL)
        jobs["out"] = follow(running, options)
    last_step = 5 * 400 // (8 if shape else 4)
    for output in jobs:
        wait_for_files(5, output)
        wait_until(
            "the last step's version",
            lambda o=output: any(
                f"of step {last_step}," in path.read_text()
                for path in Path().glob("command-*.log")
                if f" {o}/published" in path.read_text()
            ),
        )
    assert scores("logs/4.csv", "out") == scores("logs/4.csv", "calm")
    for key in ("name", "before", "loss", "examples"):
        assert [file[key] for file in files_done()] == [file[key] for file in files_done("calm")]


def test_a_version_that_is_clearly_worse_is_held_back_until_the_change_lasts(running):
    job = follow(running, "--settle 0 --publish-every 0.2 --learning-rate 0.2 --batch-size 16")

    def flipped(number):
        return [row | {"label": 1 - row["label"]} for row in day(number, 2000)]

    for number in range(3):
        drop(f"{number}.csv", day(number, 2000))
    job.wait_for("published version .*of step 375,")
    assert "held back" not in job.log
    drop("3.csv", flipped(3))
    job.wait_for("of step 500, is held back: it is clearly worse on 3 of the last 4 files")
    write_csv("test.csv", day(9))
    assert '"auc": 0.8' in succeed("evaluate --model-dir out --data test.csv")
    for number in (4, 5):
        drop(f"{number}.csv", flipped(number))
    job.wait_for("published version .*of step 750,")


@pytest.mark.long_training
def test_no_request_fails_across_a_hundred_versions_with_training_killed_on_the_way(running):
    options = f"{QUICK} --max-rows 3000"
    drop("000.csv", day(0, 3000))
    job = follow(running, options)
    server = Server(running)
    wait_until("a version", server.version)
    request = columns_of(day(0, 100))
    seen = {}
    failures = []
    stop = threading.Event()

    def ask():
        connection = server.connect()
        while not stop.is_set():
            try:
                reply = server.reply(request, connection=connection)
                data = reply["outputs"][0]["data"]
                assert seen.setdefault(reply["model_version"], data) == data
            except Exception as error:
                failures.append(error)
                return

    def kilobytes():
        status = Path(f"/proc/{server.process.pid}/status").read_text()
        return int(status.split("VmRSS:")[1].split()[0])

    clients = [threading.Thread(target=ask) for _ in range(2)]
    running.callback(stop.set)
    for client in clients:
        client.start()
    memory = []
    while len(seen) <= 100 and not failures:
        count = len(seen)
        drop(f"{len(memory) + 1:03}.csv", day(len(memory) + 1, 100))
        if len(memory) % 30 == 29:
            job.stop(signal.SIGKILL)
            job = follow(running, options)
        wait_until("a new version", lambda n=count: len(seen) > n or failures)
        memory.append(kilobytes())
    stop.set()
    assert failures == []
    assert max(memory[len(memory) // 2 :]) < 1.1 * max(memory[: len(memory) // 2])
    assert len(list(Path("out/published").iterdir())) < 70
    assert "not served" not in server.log


def test_a_damaged_version_is_passed_over_and_training_starts_a_new_chain(running):
    job = follow(running, "--settle 0 --publish-every 0.2")
    drop("a.csv", day(0, 2000))
    job.wait_for("published version .*of step 8,")
    drop("b.csv", day(1, 100))
    number = int(job.wait_for(r"published version (\d+), of step 9, as a delta")[1])
    part = Path(f"out/published/version-{number:06}/part-0.flotilla")
    part.write_bytes(part.read_bytes()[:-20] + b"x" * 20)
    server = Server(running)
    assert int(server.version()) == published()[-2] < number
    for name in "cde":
        drop(f"{name}.csv", day(ord(name), 100))
        wait_for_files(ord(name) - ord("a") + 1)
        job.wait_for(f"saved step {ord(name) - ord('a') + 8} ")
    wait_until("a whole version", lambda: int(server.version()) > number)


def test_an_ordinary_job_publishes_as_it_goes_and_its_finished_model_takes_over(running):
    write_csv("rows.csv", day(0, 2000))
    words = "train --data rows.csv --dense price --model lr --holdout 0 --output out"
    job = Command(running, f"{words} --publish-every 0.01 --epochs 1000000")
    server = Server(running)
    assert int(wait_until("a version", server.version)) > 0
    assert job.stop() == 75
    succeed(f"{words} --epochs {job.log.count('info: epoch ') + 2}")
    assert not Path("out/published").exists()
    wait_until("the finished model", lambda: len(server.version()) == 16)
    assert server.scores(columns_of(day(0, 2000))) == [float(s) for s in scores("rows.csv")]


def test_a_job_with_replicas_follows_on_when_a_server_is_killed(running):
    options = f"{QUICK} --batch-size 4 --server-num 2 --worker-num 2 --log-level debug"
    follow(running, options, "calm")
    job = follow(running, f"{options} --replicas 2")
    drop("0.csv", day(0))
    job.wait_for("(?s)has a copy of partition.*has a copy of partition")
    wait_for_files(1)
    os.kill(int(job.wait_for(r"server 0 is process (\d+)")[1]), signal.SIGKILL)
    job.wait_for("and the job goes on without it")
    drop("1.csv", day(1))
    for output in ("calm", "out"):
        wait_for_files(2, output)
    job.wait_for("of step 100,")
    assert "restarting the job" not in job.log
    assert [file["loss"] for file in files_done()] == [file["loss"] for file in files_done("calm")]
