"""The constants and types that the benchmark shares with each peer's script."""

import argparse
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray

SLOTS = 26
# `flotilla train` feeds each of 13 numbers twice: as it is, and as a logarithm.
DENSE_INPUTS = 26
WIDTH = 16
TABLE_ROWS = 1_000_001
INITIAL_RANGE = 0.01
BATCH_SIZE = 512
CORES = 2
# Adagrad's settings are the defaults of `flotilla train`.
LEARNING_RATE = 0.05
WARMUP_STEPS = 30
INITIAL_ACCUMULATOR = 0.25 / BATCH_SIZE**2


@dataclass(frozen=True)
class Rows:
    """Parsed examples. Each array has a row for each example."""

    ids: NDArray[np.int64]
    dense: NDArray[np.float32]
    labels: NDArray[np.float32]

    @staticmethod
    def load(path: Path) -> "Rows":
        return Rows(**np.load(path))

    def save(self, path: Path) -> None:
        np.savez(path, ids=self.ids, dense=self.dense, labels=self.labels)

    def share(self, rank: int, trainers: int) -> "Rows":
        part = slice(rank, None, trainers)
        return Rows(self.ids[part].copy(), self.dense[part].copy(), self.labels[part].copy())


@dataclass(frozen=True)
class Task:
    """One process's part in a run. The first port is the server's, and the others are trainers'."""

    train: Path
    test: Path
    hidden: list[int]
    role: str
    rank: int
    ports: list[int]
    folder: Path
    seed: int
    # Only PyTorch's scripts use the remaining fields.
    batch_size: int
    epochs: int
    device: str
    table_device: str

    @staticmethod
    def from_command_line() -> "Task":
        parser = argparse.ArgumentParser()
        for name in ("--train", "--test", "--folder"):
            parser.add_argument(name, type=Path, required=True)
        for name in ("--hidden", "--ports"):
            parser.add_argument(name, type=int, nargs="+", required=True)
        parser.add_argument("--role", required=True)
        for name in ("--rank", "--seed", "--batch-size", "--epochs"):
            parser.add_argument(name, type=int, required=True)
        for name in ("--device", "--table-device"):
            parser.add_argument(name, default="cpu")
        return Task(**vars(parser.parse_args()))

    @property
    def endpoints(self) -> list[str]:
        return [f"127.0.0.1:{port}" for port in self.ports]

    @property
    def trainers(self) -> int:
        return len(self.ports) - 1

    @property
    def initial_accumulator(self) -> float:
        return INITIAL_ACCUMULATOR * (BATCH_SIZE / self.batch_size) ** 2

    def training_rows(self) -> Rows:
        """Returns them in the seed's order, since one fixed order would favour all runs alike."""
        rows = Rows.load(self.train)
        order = np.random.default_rng(self.seed).permutation(len(rows.labels))
        return Rows(rows.ids[order], rows.dense[order], rows.labels[order])

    def meet(self, point: str) -> None:
        """Waits until every trainer has reached this point.

        The wait has no limit of its own, because the benchmark ends a run that takes too long.
        """
        (self.folder / f"{point}.{self.rank}").touch()
        while len(list(self.folder.glob(f"{point}.*"))) < self.trainers:
            time.sleep(0.002)

    def report(self, examples: int, seconds: float, scores: ArrayLike) -> None:
        np.savez(self.folder / "result.npz", speed=examples / seconds, scores=np.ravel(scores))
