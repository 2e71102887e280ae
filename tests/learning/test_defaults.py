"""With no options but the data and the model, training looks after itself."""

import json
import re
import signal
import subprocess
from pathlib import Path
from random import Random

import pytest
from clicks import clicks, evaluated, predicted, rate_of, trained
from sales import COMMAND, refusal, run, succeed, with_column, write, write_csv

SMALL = "--dense price --embedding-dim 2 --hidden 4"
CLUSTER = "--server-num 2 --worker-num 2"


def model_bytes(folder="out"):
    return Path(folder, "model/model.flotilla").read_bytes()


def job_in(folder="out"):
    return json.loads(Path(folder, "job.json").read_text())


@pytest.mark.long_training
@pytest.mark.parametrize("model", ["lr", "deepfm"])
def test_rare_clicks_get_their_true_rate_and_beat_the_constant(model):
    rows, test = clicks(1200, bias=-3.5), clicks(4000, seed=1, bias=-3.5)
    summary, _ = trained(rows, SMALL, model)
    assert summary["holdout"]["rows"] == len(rows)
    assert summary["examples"] == len(rows) * summary["model_epoch"]
    scores = predicted(with_column(rows, "visitor", lambda i, _: f"new{i}"))
    assert sum(scores) / len(scores) == pytest.approx(rate_of(rows), rel=0.03)
    assert evaluated(test)["normalized_entropy"] < 0.9


def test_more_epochs_are_a_limit_and_without_a_holdout_they_are_all_made():
    rows, test = clicks(500), clicks(3000, seed=1)
    losses = {}
    for options in ("--epochs 1", "--epochs 40", "--epochs 40 --holdout 0"):
        summary, _ = trained(rows, f"--dense price --learning-rate 0.5 --batch-size 16 {options}")
        losses[options] = evaluated(test)["log_loss"]
        assert ("holdout" in summary) == (options == "--epochs 40")
    assert summary["examples"] == 40 * len(rows)
    assert losses["--epochs 40"] <= losses["--epochs 1"] < losses["--epochs 40 --holdout 0"]


@pytest.mark.long_training
def test_neither_the_test_rows_nor_the_cluster_change_what_is_chosen():
    rows = clicks(400)
    alone, _ = trained(rows, "--dense price")
    plan, model = job_in()["plan"], model_bytes()
    write_csv("flipped.csv", with_column(rows, "label", lambda _, row: 1 - row["label"]))
    trained(rows, "--dense price --eval-data flipped.csv")
    assert model_bytes() == model
    job = "train --data train.csv --dense price --model lr --output apart"
    succeed(f"launch {CLUSTER} -- {COMMAND} {job}")
    together, _ = trained(rows, f"--dense price {CLUSTER}")
    assert job_in()["plan"] == job_in("apart")["plan"] == plan
    assert together["holdout"] == alone["holdout"]
    assert model_bytes() == model_bytes("apart")


def test_a_finished_job_is_not_searched_again_and_another_limit_gives_a_new_folders_model():
    write_csv("train.csv", clicks(400))
    job = "train --data train.csv --dense price --model lr --output"
    succeed(f"{job} out --epochs 1")
    assert "training starts again" in run(f"{job} out").stderr
    again = run(f"{job} out").stderr
    assert "already finished" in again
    assert "tried out" not in again
    succeed(f"{job} new")
    assert model_bytes() == model_bytes("new")
    assert 'holdout "auto" instead of 0' in refusal(f"{job} out --holdout 0", 2)


def test_labels_that_are_noise_give_the_base_rate():
    rows = with_column(clicks(600), "label", lambda i, _: int(Random(i).random() < 0.2))
    summary, log = trained(rows, "--dense price")
    assert summary["found_signal"] is False
    assert "found no signal" in log
    assert predicted(clicks(50, seed=1)) == pytest.approx([rate_of(rows)] * 50)


@pytest.mark.parametrize("options", ["", "--epochs 1", "--mode geo --server-num 1"])
def test_a_run_that_diverges_fails_and_names_its_rate(options):
    write_csv("train.csv", clicks(300))
    job = "train --data train.csv --dense price --model lr --batch-size 20 --output out"
    message = refusal(f"{job} --learning-rate 1e4 {options}")
    assert re.search("training diverged.*learning rate was 10000", message)
    assert not Path("out/model").exists()


def test_an_id_is_counted_once_however_many_epochs_there_are():
    write("rows", "1 1:1 2:1\n0 2:1\n1 2:1 3:1\n0 3:1\n")
    job = "train --data rows --format libsvm --model lr --min-count 3 --holdout 0 --epochs 5"
    for number, cluster in enumerate(["", "--server-num 1", "--server-num 1 --mode geo"]):
        summary = json.loads(succeed(f"{job} --output out{number} {cluster}"))
        assert summary["tables"] == {"weights": 1}, cluster


def libsvm_loss(extra_of, options):
    """Trains on rows with one telling id, and with whatever `extra_of` adds to each."""
    for name, seed in (("train", 0), ("test", 1)):
        random = Random(seed)
        lines = (f"{r['label']} {r['shop'][1:]}:1 {extra_of(random)}\n" for r in clicks(2000, seed))
        write(name, "".join(lines))
    job = "train --data train --eval-data test --format libsvm --epochs 1 --batch-size 16"
    return json.loads(succeed(f"{job} --output out --overwrite {options}"))["eval"]["log_loss"]


@pytest.mark.long_training
def test_neither_a_huge_value_nor_hundreds_of_ids_swamp_the_steps():
    def noise(random):
        return " ".join(f"{number}:1" for number in random.sample(range(100, 1100), 600))

    plain = libsvm_loss(lambda _: "", "--model fm")
    timed = libsvm_loss(lambda random: f"99:{1.7e9 + random.random() * 1e6}", "--model fm")
    assert timed < plain + 0.02
    assert libsvm_loss(noise, "--model lr") < libsvm_loss(noise, "--model lr --learning-rate 0.05")


def kill_and_finish(job):
    """The log of the remaining checkpoints would overfill the pipe, so the job cannot finish."""
    watched = f"{job} --output killed --checkpoint-every 3"
    words = [COMMAND, *watched.split()]
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True, pipesize=4096) as process:
        for awaited in ("epoch 1 of", "saved step", "saved step"):
            assert any(awaited in line for line in process.stderr)
        process.send_signal(signal.SIGKILL)
    done = run(f"{job} --output killed")
    assert done.returncode == 0, done.stderr
    assert "resuming from" in done.stderr
    assert "tried out" not in done.stderr


@pytest.mark.long_training
def test_a_kill_changes_no_bit_after_a_search_or_under_the_watch():
    write_csv("monday.csv", clicks(1000))
    write_csv("tuesday.csv", clicks(1500, seed=1))
    searched = "train --data monday.csv --dense price --model lr --learning-rate 0.01"
    succeed(f"{searched} --batch-size 4 --output monday")
    kill_and_finish(f"{searched} --batch-size 4")
    assert model_bytes("killed") == model_bytes("monday")

    Path("killed").rename("done")
    watched = "train --data tuesday.csv --init-from monday --learning-rate 0.3 --batch-size 4"
    summary = json.loads(succeed(f"{watched} --output tuesday"))
    kill_and_finish(watched)
    assert model_bytes("killed") == model_bytes("tuesday")
    assert json.loads(Path("killed/summary.json").read_text())["holdout"] == summary["holdout"]


def test_the_watch_holds_the_same_rows_out_on_any_cluster_and_keeps_the_best_epoch():
    trained(clicks(200), "--dense price --epochs 1", output="monday")
    rows = clicks(1500, seed=1, visitors=500)
    options = "--init-from monday --learning-rate 0.5 --batch-size 10 --epochs 15"
    held_out = set()
    for cluster in ("", "--server-num 2 --worker-num 3"):
        summary, log = trained(rows, f"{options} {cluster}")
        lines = map(json.loads, Path("out/metrics.jsonl").read_text().splitlines())
        losses = [line["holdout"]["log_loss"] for line in lines if line["kind"] == "epoch"]
        assert "training stops" in log
        assert summary["model_epoch"] == 1 + losses.index(min(losses)) == len(losses) - 2
        assert summary["holdout"]["log_loss"] == min(losses)
        assert summary["examples"] == len(losses) * (len(rows) - summary["holdout"]["rows"])
        held_out.add((summary["holdout"]["rows"], summary["holdout"]["constant_log_loss"]))
    assert len(held_out) == 1


def test_the_report_leads_with_the_constant_and_shows_which_columns_matter():
    rows = with_column(clicks(600), "<b>", lambda i, _: i % 3)
    trained(rows, "--dense price")
    page = Path("out/report.html").read_text()
    shown, folded = page.split("<details>", 1)
    assert re.search(r"beats a constant by \d\d\.\d%", shown)
    for title in ("Training and held-out loss", "Calibration", "ROC"):
        assert f"<figcaption>{title}<" in shown
    columns = re.findall("<tr><td>(.*?)</td><td><div", shown)
    assert (set(columns[:2]), set(columns[2:])) == ({"shop", "price"}, {"visitor", "&lt;b&gt;"})
    assert "batch_size" not in shown
    assert "<td>optimizer</td>" in folded
