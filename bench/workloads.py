"""The benchmark's models and data. Peers get the same rows, already parsed and scaled."""

import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from peers import setting
from peers.setting import Rows

# ./run sets both of these environment variables.
CACHE = Path(os.environ["FLOTILLA_BENCH_CACHE"])
PROGRAMS = Path(os.environ["FLOTILLA_BENCH_PROGRAMS"])
FLOTILLA = PROGRAMS / "flotilla"
TEST_ROWS = 51_200
HAS_AVX512 = "avx512f" in Path("/proc/cpuinfo").read_text()
HAS_BFLOAT16 = "avx512_bf16" in Path("/proc/cpuinfo").read_text()


@dataclass(frozen=True)
class Workload:
    """A DNN with these hidden layers, and the generated Criteo rows that it trains on."""

    name: str
    hidden: tuple[int, ...]
    rows: int
    batch_size: int = setting.BATCH_SIZE
    epochs: int = 1

    @property
    def train(self) -> Path:
        return CACHE / "data" / f"{self.name}-{self.rows}-train.tsv"

    @property
    def test(self) -> Path:
        return CACHE / "data" / f"{self.name}-{self.rows}-test.tsv"

    @property
    def flop_per_example(self) -> int:
        """Counts three products for each layer: its result, and the gradients of both factors."""
        sizes = [setting.SLOTS * setting.WIDTH + setting.DENSE_INPUTS, *self.hidden, 1]
        return 6 * sum(a * b for a, b in zip(sizes, sizes[1:], strict=False))

    def generate(self) -> None:
        """Writes the data as text, unless it exists."""
        self.train.parent.mkdir(parents=True, exist_ok=True)
        for seed, (path, rows) in enumerate([(self.train, self.rows), (self.test, TEST_ROWS)]):
            if not path.exists():
                options = ["--rows", str(rows), "--seed", str(seed), "--output", str(path)]
                subprocess.run([FLOTILLA, "generate", *options], check=True, capture_output=True)

    def prepare(self) -> None:
        """Generates the data as text for Flotilla and as arrays for the peers, unless it exists."""
        self.generate()
        if self.test.with_suffix(".npz").exists():
            return
        both = parse([self.train, self.test], self.rows)
        for path, part in ((self.train, slice(self.rows)), (self.test, slice(self.rows, None))):
            Rows(both.ids[part], both.dense[part], both.labels[part]).save(path.with_suffix(".npz"))


def parse(paths: list[Path], training_rows: int) -> Rows:
    """Reads Criteo text. It numbers the distinct ids, and standardises each number and its log.

    Only the first `training_rows` rows count towards the means and the deviations.
    """
    names = dict.fromkeys(range(14, 14 + setting.SLOTS), "category")
    table = pd.concat(pd.read_csv(path, sep="\t", header=None, dtype=names) for path in paths)
    ids, id_count = [], 0
    for column in names:
        codes, distinct = pd.factorize(table[column])
        ids.append(codes + id_count)
        id_count += len(distinct)
    numbers = table.iloc[:, 1:14].to_numpy(np.float32)
    dense = np.hstack([numbers, np.log1p(numbers)])
    sample = dense[:training_rows].astype(np.float64)
    dense = np.nan_to_num((dense - np.nanmean(sample, 0)) / np.nanstd(sample, 0))
    return Rows(np.stack(ids, 1), dense.astype(np.float32), table[[0]].to_numpy(np.float32))


DNN = Workload("ctr-dnn", (400, 400, 400), 256_000)
LIGHT = Workload("ctr-light", (64,), 614_400)
