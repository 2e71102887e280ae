"""Scores raw rows in Paddle, with what `flotilla export --format paddle` wrote.

python serve_with_paddle.py PREFIX '{"price": "3.5", "city": "Oslo"}' ...

A row maps each column to its cell, or for a slot of several values to a list of them.
"""

import json
import re
import sys
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from paddle import inference
from xxhash import xxh3_64_intdigest as xxh3

Row = dict[str, Any]
MISSING = {"", "?", "na", "n/a", "#n/a", "<na>", "nan", "null", "\\n"}


def scaled(cell: str, plain: dict[str, float], logs: dict[str, float]) -> list[float]:
    """A number gives two inputs. A missing one is the mean."""
    if cell.lower() in MISSING | {"-", "none"}:
        return [0, 0]
    x = float({"true": "1", "false": "0"}.get(cell.lower(), cell))
    pairs = ((x, plain), (np.sign(x) * np.log1p(abs(x)), logs))
    return [np.clip((value - by.get("mean", 0)) / by["deviation"], -10, 10) for value, by in pairs]


def features(cells: list[str], role: str, key: str) -> list[tuple[int, float]]:
    """Each id, as an unsigned number, with its weight."""
    if role == "TEXT_LIST":
        cells = [part.strip() for cell in cells for part in cell.split("|")]
    cells = [cell for cell in cells if cell.lower() not in MISSING]
    if role.startswith("TEXT"):
        texts = [re.sub(r"^([-+]?\d+)\.0$", r"\1", cell) for cell in cells]
        return [(xxh3(text.encode(), xxh3(key.encode())), 1) for text in texts]
    pairs = [cell.partition(":") for cell in cells]
    return [(int(number) % 2**64, float(weight or 1)) for number, _, weight in pairs]


class Server:
    def __init__(self, prefix: str) -> None:
        self.schema = json.loads(Path(f"{prefix}.schema.json").read_bytes())
        ids = np.load(f"{prefix}.ids.npy").view(np.uint64).tolist()
        self.row_of = {known: row for row, known in enumerate(ids, 1)}
        config = inference.Config(f"{prefix}.pdmodel", f"{prefix}.pdiparams")
        config.disable_glog_info()
        self.predictor = inference.create_predictor(config)

    def feed(self, name: str, values: NDArray[Any], offsets: list[int] | None = None) -> None:
        handle = self.predictor.get_input_handle(name)
        handle.copy_from_cpu(values)
        if offsets:
            handle.set_lod([offsets])

    def predict(self, rows: list[Row]) -> NDArray[Any]:
        names = {column.get("name", "") for column in self.schema["columns"]}
        if unknown := {name for row in rows for name in row} - names:
            raise ValueError(f"the model has no column {min(unknown)!r}, only {sorted(names)}")
        dtype = self.schema["dtype"]
        dense: list[list[float]] = [[] for _ in rows]
        for column in self.schema["columns"]:
            role = column.get("role", "IGNORED")
            key = re.sub(r"[-\s]", "_", column.get("name", "").encode().lower().decode())
            given = [row.get(column.get("name", "")) for row in rows]
            given = [[] if own is None else own for own in given]
            cells = [
                [str(cell).strip() for cell in np.ravel(np.array(own, object))] for own in given
            ]
            if role == "NUMBERS":
                for inputs, own in zip(dense, cells, strict=True):
                    for at, scalings in enumerate(
                        zip(column["plain"], column["logs"], strict=True)
                    ):
                        inputs += scaled(own[at] if at < len(own) else "", *scalings)
            elif role not in ("IGNORED", "LABEL"):
                # Row 0 is zeros. It stands for an unknown id, and keeps a slot from being empty.
                bags = [
                    [(self.row_of.get(id_, 0), w) for id_, w in features(own, role, key)]
                    or [(0, 0)]
                    for own in cells
                ]
                offsets = np.cumsum([0, *map(len, bags)]).tolist()
                numbers, weights = zip(*(pair for bag in bags for pair in bag), strict=True)
                self.feed(f"ids.{key}", np.array(numbers, np.int64)[:, None], offsets)
                if role == "WEIGHTED_IDS":
                    self.feed(f"values.{key}", np.array(weights, dtype)[:, None], offsets)
        if dense[0]:
            self.feed("dense", np.array(dense, dtype))
        self.predictor.run()
        (output,) = self.predictor.get_output_names()
        return np.asarray(self.predictor.get_output_handle(output).copy_to_cpu())


if __name__ == "__main__":
    for scores in Server(sys.argv[1]).predict([json.loads(row) for row in sys.argv[2:]]):
        print(*scores, sep="\t")
