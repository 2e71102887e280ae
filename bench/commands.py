"""Times whole commands on a million rows of text, beside Vowpal Wabbit and another build."""

import json
import math
import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

from figures import print_table, ratios, spread
from processes import expect_success, started
from workloads import CACHE, FLOTILLA, Workload

CLICKS = Workload("commands", (), 1_000_000)
VOWPAL_WABBIT = CACHE / "vowpal_wabbit"

# Every row is trained on once. All else is left to the defaults.
TRAINING = {
    "lr": "--model lr",
    "deepfm": "--model deepfm",
    "deepfm, 2 threads": "--model deepfm --threads 2",
    "dnn, 1 server and 2 trainers": "--model dnn --hidden 64 --server-num 1 --worker-num 2",
}
SCORED_MODEL = "deepfm"


def seconds_of(command: Sequence[object], folder: Path) -> float:
    log = folder / "command.log"
    start = time.monotonic()
    with started(command, log) as process:
        expect_success(process, log)
    return time.monotonic() - start


def time_training(program: Path, options: str, folder: Path) -> tuple[float, float]:
    """Returns the seconds of the whole command, and those of them outside training."""
    command = [program, "train", "--data", CLICKS.train, "--format", "criteo", "--output", "out"]
    whole = seconds_of([*command, "--epochs", 1, *options.split()], folder)
    return whole, whole - json.loads((folder / "out/summary.json").read_text())["train_seconds"]


def time_scoring(program: Path, cores: int, folder: Path) -> float:
    chosen = ",".join(map(str, sorted(os.sched_getaffinity(0))[:cores]))
    predict = [program, "predict", "--model-dir", "out", "--data", CLICKS.train]
    return seconds_of(["taskset", "--cpu-list", chosen, *predict], folder)


def auc_of(program: Path, folder: Path) -> float:
    command = [str(program), "evaluate", "--model-dir", "out", "--data", str(CLICKS.test)]
    printed = subprocess.run(command, cwd=folder, capture_output=True, check=True).stdout
    return float(json.loads(printed)["auc"])


def in_vowpal_wabbits_format(criteo: Path) -> Path:
    """Each number becomes its logarithm, and each category a word that has its column's number."""
    path = criteo.with_suffix(".vw")
    if path.exists():
        return path
    draft = path.with_suffix(".draft")
    with criteo.open() as rows, draft.open("w") as file:
        for row in rows:
            label, *cells = row.rstrip("\n").split("\t")
            words = [
                f"{at}:{math.log1p(max(float(cell), 0)):.3g}" if at < 13 else f"{at}{cell}"
                for at, cell in enumerate(cells)
                if cell
            ]
            print(2 * int(label) - 1, "|", *words, file=file)
    return draft.rename(path)


def install_vowpal_wabbit() -> None:
    if not VOWPAL_WABBIT.exists():
        subprocess.run([sys.executable, "-m", "venv", VOWPAL_WABBIT], check=True)
    pip = ["-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
    subprocess.run([VOWPAL_WABBIT / "bin/python", *pip, "vowpalwabbit==9.11.9"], check=True)


def run_vowpal_wabbit(folder: Path) -> tuple[float, float]:
    """Returns the seconds of the command that trains, and its model's AUC."""
    train, test = map(in_vowpal_wabbits_format, (CLICKS.train, CLICKS.test))
    vw = [VOWPAL_WABBIT / "bin/python", "-m", "vowpalwabbit", "--quiet"]
    options = "--loss_function logistic --bit_precision 22 --final_regressor model"
    seconds = seconds_of([*vw, "--data", train, *options.split()], folder)
    seconds_of([*vw, "--data", test, *"--testonly -i model --predictions scores".split()], folder)
    labels = np.loadtxt(CLICKS.test, usecols=0, delimiter="\t")
    return seconds, float(roc_auc_score(labels, np.loadtxt(folder / "scores")))


def report(rounds: int, baseline: Path | None, with_peers: bool) -> None:
    CLICKS.generate()
    if with_peers:
        install_vowpal_wabbit()
    builds = [FLOTILLA, *([baseline] if baseline else [])]
    seconds: dict[str, dict[Path, list[float]]] = defaultdict(lambda: defaultdict(list))
    aucs: dict[str, float] = {}
    peers_seconds = []
    for turn in range(rounds):
        for name, options in TRAINING.items():
            print(f"commands, round {turn + 1}: {name}", file=sys.stderr)
            for program in builds:
                with tempfile.TemporaryDirectory() as path:
                    whole, outside = time_training(program, options, Path(path))
                    seconds[name][program].append(whole)
                    if "--server-num" in options:
                        seconds["The same, outside training"][program].append(outside)
                    for cores in (1, 2) if name == SCORED_MODEL else ():
                        scoring = time_scoring(program, cores, Path(path))
                        seconds[f"predict, {name}, cores: {cores}"][program].append(scoring)
                    if program == FLOTILLA:
                        aucs[name] = auc_of(program, Path(path))
            if name == "lr" and with_peers:
                with tempfile.TemporaryDirectory() as path:
                    took, aucs["Vowpal Wabbit"] = run_vowpal_wabbit(Path(path))
                    peers_seconds.append(took)

    def row(name: str, own: list[float], ours: list[float], other: list[float]) -> list[str]:
        auc = f"{aucs[name]:.4f}" if name in aucs else ""
        return [name, spread(own, ".2f"), auc, spread(ratios(other, ours), ".2f") if other else ""]

    rows = [
        row(name, runs[FLOTILLA], runs[FLOTILLA], runs[baseline] if baseline else [])
        for name, runs in seconds.items()
    ]
    if with_peers:
        rows.append(row("Vowpal Wabbit", peers_seconds, seconds["lr"][FLOTILLA], peers_seconds))
    header = ("", "Seconds", "Held-out AUC", "The baseline's or the peer's time, over ours")
    print_table("Whole commands", header, rows)
