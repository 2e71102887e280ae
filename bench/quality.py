"""Compares Flotilla's defaults with scikit-learn and LightGBM, on files of your own."""

import argparse
import fnmatch
import json
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd

import quality_peers
from figures import print_table
from processes import RunFailed, expect_success, started
from quality_peers import Split
from workloads import FLOTILLA


def parse_arguments(arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser("./run bench quality", description=__doc__)
    parser.add_argument("data", nargs="+", type=Path, help="CSV with a header, or Parquet")
    parser.add_argument("--test", type=Path, help="by default a random fifth of the rows")
    parser.add_argument("--label", default="label")
    parser.add_argument("--positive", help="the positive labels, with commas (default 1)")
    parser.add_argument("--dense", default="", help="names or globs of numbers, with commas")
    parser.add_argument("--ignore", default="", help="the same for columns to leave out")
    parser.add_argument("--loss", choices=("logistic", "squared"), default="logistic")
    parser.add_argument("--models", default="lr,fm,deepfm")
    parser.add_argument("--cluster", action="store_true", help="on 2 servers and 4 trainers")
    return parser.parse_args(arguments)


def matching(columns: list[str], patterns: str) -> list[str]:
    wanted = [pattern for pattern in patterns.split(",") if pattern]
    for pattern in wanted:
        if not fnmatch.filter(columns, pattern):
            raise RunFailed(f"no column matches {pattern!r}; they are {', '.join(columns)}")
    return [name for name in columns if any(fnmatch.fnmatchcase(name, one) for one in wanted)]


def read_rows(path: Path, options: argparse.Namespace) -> pd.DataFrame:
    """Returns the label under the name "label", the numbers as floats, and the rest as text."""
    if path.is_dir() or path.suffix == ".parquet":
        rows = pd.read_parquet(path)
    else:
        rows = pd.read_csv(path, dtype=str, skipinitialspace=True)
    if options.label not in rows:
        raise RunFailed(f"{path} has no column {options.label!r} for --label")
    labels = rows.pop(options.label)
    rows = rows.drop(columns=matching(list(rows.columns), options.ignore))
    numbers = matching(list(rows.columns), options.dense)
    for name in rows.columns:
        values = rows[name]
        rows[name] = (
            pd.to_numeric(values, errors="coerce") if name in numbers else values.astype("string")
        )
    if options.positive:
        rows["label"] = labels.astype(str).isin(options.positive.split(",")).astype(float)
    else:
        values = labels.astype(float)
        rows["label"] = values if options.loss == "squared" else (values == 1).astype(float)
    return rows


def split_of(path: Path, options: argparse.Namespace) -> Split:
    train = read_rows(path, options)
    if options.test:
        test = read_rows(options.test, options)
    else:
        test = train.sample(frac=0.2, random_state=0)
        train = train.drop(test.index)
    numbers = matching([name for name in train.columns if name != "label"], options.dense)
    return Split(train, test[train.columns], numbers, options.loss == "squared")


def flotilla_line(split: Split, model: str, folder: Path, on_cluster: bool) -> list[float]:
    """Returns the test loss, the mean prediction over the rate, and the command's seconds."""
    command = [FLOTILLA, "train", "--data", "train.csv", "--eval-data", "test.csv"]
    command += ["--model", model, "--output", model]
    command += ["--loss", "squared"] if split.is_squared else []
    command += ["--dense", *split.numbers] if split.numbers else []
    command += ["--server-num", "2", "--worker-num", "4"] if on_cluster else []
    start = time.monotonic()
    with started(command, folder / "flotilla.log") as process:
        expect_success(process, folder / "flotilla.log")
    seconds = time.monotonic() - start
    metrics = json.loads((folder / model / "summary.json").read_text())["eval"]
    loss = metrics["rmse" if split.is_squared else "log_loss"]
    return [loss, metrics.get("predicted_over_observed") or float("nan"), seconds]


def compare(path: Path, options: argparse.Namespace) -> None:
    split = split_of(path, options)
    regression = quality_peers.regression_loss(split)
    peers = {
        "Constant": quality_peers.constant_loss(split),
        "Tuned regression": regression,
        "LightGBM": quality_peers.lightgbm_loss(split),
    }
    lines = [[name, f"{loss:.4f}", f"{loss / regression - 1:+.1%}"] for name, loss in peers.items()]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        split.train.to_csv(folder / "train.csv", index=False)
        split.test.to_csv(folder / "test.csv", index=False)
        for model in options.models.split(","):
            loss, ratio, seconds = flotilla_line(split, model, folder, options.cluster)
            shown_ratio = "" if split.is_squared else f"{ratio:.3f}"
            excess = f"{loss / regression - 1:+.1%}"
            lines.append([model, f"{loss:.4f}", excess, shown_ratio, f"{seconds:.1f}"])
    means = f"{split.train['label'].mean():.4f} and {split.test['label'].mean():.4f}"
    title = f"{path.name}: {len(split.train):,} and {len(split.test):,} rows, label means {means}"
    loss_name = "RMSE" if split.is_squared else "Log loss"
    header = ("", loss_name, "Over regression", "Predicted over observed", "Seconds")
    print_table(title, header, [line + [""] * (len(header) - len(line)) for line in lines])


def main(arguments: list[str]) -> int:
    options = parse_arguments(arguments)
    for path in options.data:
        try:
            compare(path, options)
        except (OSError, ValueError) as error:
            print(f"{path}: {error}", file=sys.stderr)
            return 1
    return 0
