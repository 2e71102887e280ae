"""Made-up clicks whose true chances are known, and the metrics by their definitions."""

import json
import math
from random import Random

from sales import run, succeed, write_csv


def chance(log_odds):
    return 1 / (1 + math.exp(-log_odds))


def clicks(count, seed=0, bias=-1.0, visitors=10**6):
    """The shop and the price matter. The visitor is noise, which a model can learn by heart."""
    random = Random(seed)
    rows = []
    for _ in range(count):
        size, shop = random.gauss(0, 1), random.randrange(10)
        label = int(random.random() < chance(bias - size + (1 if shop % 2 else -1)))
        price, visitor = round(40 + 10 * size, 2), f"v{random.randrange(visitors)}"
        rows.append({"label": label, "price": price, "shop": f"s{shop}", "visitor": visitor})
    return rows


def trained(rows, options="", model="lr", output="out"):
    """Returns the summary and the log."""
    write_csv("train.csv", rows)
    done = run(f"train --data train.csv --model {model} --output {output} --overwrite {options}")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout), done.stderr


def evaluated(rows, options="", model="out"):
    write_csv("scored.csv", rows)
    return json.loads(succeed(f"evaluate --model-dir {model} --data scored.csv {options}"))


def predicted(rows, model="out"):
    write_csv("scored.csv", rows)
    return [float(x) for x in succeed(f"predict --model-dir {model} --data scored.csv").split()]


def rate_of(rows):
    return sum(row["label"] for row in rows) / len(rows)


def auc_of(scored):
    """Takes (score, label, weight) for each row."""
    pairs = [(a, b) for a in scored if a[1] for b in scored if not b[1]]
    wins = sum(a[2] * b[2] * ((a[0] > b[0]) + (a[0] == b[0]) / 2) for a, b in pairs)
    return wins / sum(a[2] * b[2] for a, b in pairs) if pairs else None
