"""Made-up sales, the files that hold them, and the command that reads those."""

import csv
import io
import json
import math
import os
import shlex
import subprocess
from pathlib import Path
from random import Random

COMMAND = os.environ["FLOTILLA_COMMAND"]


def workload(plain, sanitized):
    """Chooses the rows of a job that must last a while. A sanitized one is five times as slow."""
    return sanitized if os.environ.get("FLOTILLA_IS_SANITIZED") == "1" else plain


def sales(count, seed=0):
    """Cheap things sell, and so does whatever the odd shops have."""
    random = Random(seed)
    rows = []
    for _ in range(count):
        size, shop = random.gauss(0, 1), random.randrange(20)
        log_odds = -1.5 * size + (1 if shop % 2 else -1)
        label = int(random.random() < 1 / (1 + math.exp(-log_odds)))
        price = round(40 * math.exp(0.6 * size), 2)
        rows.append({"label": label, "price": price, "shop": f"s{shop}"})
    return rows


def with_column(rows, name, value_of):
    return [row | {name: value_of(number, row)} for number, row in enumerate(rows)]


def csv_text(rows, header=True):
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]), lineterminator="\n")
    if header:
        writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def write(path, contents):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(contents.encode() if isinstance(contents, str) else contents)
    return path


def write_csv(path, rows):
    return write(path, csv_text(rows))


def write_jsonl(path, rows):
    return write(path, "".join(json.dumps(row) + "\n" for row in rows))


def run(words, given=None):
    command = [COMMAND, *shlex.split(words)]
    return subprocess.run(
        command, input=given, capture_output=True, text=True, timeout=150, check=False
    )


def succeed(words, given=None):
    done = run(words, given)
    assert done.returncode == 0, done.stderr
    return done.stdout


def refusal(words, code=1, given=None):
    done = run(words, given)
    assert (done.returncode, done.stdout) == (code, ""), done.stderr
    return done.stderr


def train(data, options="", output="out"):
    words = f"train --holdout 0 --data {data} --model lr --output {output} --overwrite {options}"
    return json.loads(succeed(words))


def scores(data, model="out"):
    printed = succeed(f"predict --model-dir {model} --data {data}").split()
    assert len(set(printed)) > 1
    return printed


def model_of(data, options="", scored="twin.csv"):
    """Two models that give every row the same bits count as the same."""
    train(data, options)
    return scores(scored)
