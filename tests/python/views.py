"""Made-up views of ads, and ways to run the command and scripts."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd

REPOSITORY = Path(__file__).resolve().parents[2]
COMMAND = str(Path(sys.executable).with_name("flotilla"))
LAUNCH = [COMMAND, "launch", "--server-num", "2", "--worker-num", "2", "--"]


def views(rows=600, seed=0):
    random = np.random.default_rng(seed)
    ad = random.integers(20, size=rows)
    price = random.uniform(1, 100, rows).round(2)
    logit = np.sin(ad) * 2 - price / 50 + 0.5
    return pd.DataFrame(
        {
            "clicked": (random.random(rows) < 1 / (1 + np.exp(-logit))).astype(int),
            "ad": [f"ad{one}" for one in ad],
            "device": random.choice(["phone", "tablet", "desktop"], rows),
            "price": price,
        }
    )


def output_of(*words):
    done = subprocess.run(words, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout


def command(line):
    return output_of(COMMAND, *line.split())


def python(script):
    return output_of(sys.executable, "-c", script)


def model_bytes(folder):
    return Path(folder, "model", "model.flotilla").read_bytes()
