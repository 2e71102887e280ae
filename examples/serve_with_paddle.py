"""Scores raw rows in Paddle, with what `flotilla export --format paddle` wrote.

python serve_with_paddle.py PREFIX '{"price": "3.5", "city": "Oslo"}' ...

A row maps each column to its cell, or for a slot of several values to a list of them.
"""

import itertools
import json
import math
import re
import struct
import sys
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from paddle import inference
from xxhash import xxh3_64_intdigest as xxh3

Row = dict[str, Any]
Column = dict[str, Any]
Bag = list[tuple[int, float]]  # Ids, as unsigned numbers, with their values.
MISSING = {"", "?", "na", "n/a", "#n/a", "<na>", "nan", "null", "\\n"}


def key_of(name: str) -> str:
    return re.sub(r"[-\s]", "_", name.encode().lower().decode())


def category(cell: str, version: int) -> str:
    """Returns the text that is hashed, which is empty for a missing value."""
    if version == 0:
        return "" if cell.lower() in MISSING else re.sub(r"^(-?\d+)\.0$", r"\1", cell)
    if cell.lower() in (MISSING - {"na"}) | {"-nan"} and cell not in ("Null", "Nan"):
        return ""
    if cell.lower() in ("true", "false"):
        return cell.lower()
    if (
        re.fullmatch(r"-?\d(\.\d+)?e\+\d\d", cell)
        and float(cell) % 1 == 0
        and abs(float(cell)) <= 2**53
    ):
        return str(int(float(cell)))
    return re.sub(r"^([-+]?\d+)\.0*$", r"\1", cell)


def features(cells: list[str], column: Column, version: int) -> Bag:
    if column["role"] == "TEXT_LIST":
        separator = column.get("list_separator", "|")
        cells = [part.strip() for cell in cells for part in cell.split(separator)]
    if column["role"].startswith("TEXT"):
        seed = xxh3(key_of(column["name"]).encode())
        texts = [category(cell, version) for cell in cells]
        return [(xxh3(text.encode(), seed), 1) for text in texts if text]
    pairs = [cell.partition(":") for cell in cells if cell.lower() not in MISSING]
    return [(int(id_) % 2**64, float(value or 1)) for id_, _, value in pairs if value != "nan"]


def numbers(cells: list[str], column: Column) -> list[float]:
    """A missing number is NaN."""
    words = {"true": "1", "false": "0"} | dict.fromkeys(MISSING | {"-", "none"}, "nan")
    given = [float(words.get(cell.lower(), cell)) for cell in cells]
    return given + [math.nan] * (column["width"] - len(given))


def scaled(x: float, plain: dict[str, float], logs: dict[str, float]) -> list[float]:
    """A number gives two inputs. A missing one is the mean."""
    if math.isnan(x):
        return [0, 0]
    pairs = ((x, plain), (np.sign(x) * np.log1p(abs(x)), logs))
    return [np.clip((value - by.get("mean", 0)) / by["deviation"], -10, 10) for value, by in pairs]


def mixed(key: int, counter: int) -> int:
    """Returns SplitMix64's output at this position."""
    x = (key + (counter + 1) * 0x9E3779B97F4A7C15) % 2**64
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    x = (x ^ x >> 27) * 0x94D049BB133111EB % 2**64
    return x ^ x >> 31


def buckets(x: float, column: Column, position: int) -> Bag:
    """They go from coarse to fine, by the number's leading binary digits."""
    seed = xxh3(key_of(column["name"]).encode(), position)
    if math.isnan(x):
        return [(mixed(seed, 2**64 - 1), 1)]
    (bits,) = struct.unpack("Q", struct.pack("d", x + 0.0))
    return [(mixed(seed + digits, bits >> 52 - digits), 1) for digits in ((0, 2, 5) if x else (0,))]


def crossed(key: str, bags: list[Bag]) -> Bag:
    ids = [xxh3(key.encode())]
    for bag in bags:
        ids = [mixed(earlier, id_) for earlier, (id_, _) in itertools.product(ids, bag)]
    return [(id_, 1) for id_ in ids]


def inputs_of(row: Row, schema: dict[str, Any]) -> tuple[dict[str, Bag], dict[str, list[float]]]:
    """Returns a row's ids and its numbers, each by the name of the input that takes them."""
    bags: dict[str, Bag] = {}
    dense: dict[str, list[float]] = {}
    to_cross: dict[int, Bag] = {}
    for at, column in enumerate(schema["columns"]):
        if column.get("role") in (None, "LABEL"):
            continue
        given = row.get(column["name"])
        cells = [
            str(cell).strip() for cell in np.ravel(np.array([] if given is None else given, object))
        ]
        if column["role"] != "NUMBERS":
            to_cross[at] = features(cells, column, schema.get("version", 0))
            bags[f"ids.{key_of(column['name'])}"] = to_cross[at]
            continue
        for position, x in enumerate(numbers(cells, column)):
            to_cross[at] = buckets(x, column, position)[:1]
            if schema.get("has_buckets"):
                bags.setdefault("buckets", []).extend(buckets(x, column, position))
            for by in (column, *column.get("rescalings", [])):
                name = f"dense.{by['generation']}" if "generation" in by else "dense"
                dense.setdefault(name, []).extend(
                    scaled(x, by["plain"][position], by["logs"][position])
                )
    for cross in schema.get("crosses", []):
        key = key_of(":".join(schema["columns"][at]["name"] for at in cross["columns"]))
        bags[f"cross.{key}"] = crossed(key, [to_cross[at] for at in cross["columns"]])
    return bags, dense


class Server:
    def __init__(self, prefix: str) -> None:
        self.schema = json.loads(Path(f"{prefix}.schema.json").read_bytes())
        ids = np.load(f"{prefix}.ids.npy").view(np.uint64).tolist()
        self.row_of = {known: row for row, known in enumerate(ids, 1)}
        config = inference.Config(f"{prefix}.pdmodel", f"{prefix}.pdiparams")
        config.disable_glog_info()
        self.predictor = inference.create_predictor(config)

    def feed(self, name: str, values: NDArray[Any], offsets: list[int] | None = None) -> None:
        if name not in self.predictor.get_input_names():
            return
        handle = self.predictor.get_input_handle(name)
        handle.copy_from_cpu(values)
        if offsets:
            handle.set_lod([offsets])

    def predict(self, rows: list[Row]) -> NDArray[Any]:
        names = {column.get("name", "") for column in self.schema["columns"]}
        if unknown := {name for row in rows for name in row} - names:
            raise ValueError(f"the model has no column {min(unknown)!r}, only {sorted(names)}")
        dtype = self.schema["dtype"]
        bags, dense = zip(*(inputs_of(row, self.schema) for row in rows), strict=True)
        for name in dense[0]:
            self.feed(name, np.array([own[name] for own in dense], dtype))
        for name in bags[0]:
            # Row 0 is zeros. It stands for an unknown id, and keeps a slot from being empty.
            found = [
                [(self.row_of.get(id_, 0), value) for id_, value in own[name]] or [(0, 0)]
                for own in bags
            ]
            offsets = np.cumsum([0, *map(len, found)]).tolist()
            row_numbers, values = zip(*itertools.chain(*found), strict=True)
            self.feed(name, np.array(row_numbers, np.int64)[:, None], offsets)
            if name.startswith("ids."):
                self.feed(
                    name.replace("ids.", "values.", 1), np.array(values, dtype)[:, None], offsets
                )
        self.predictor.run()
        (output,) = self.predictor.get_output_names()
        return np.asarray(self.predictor.get_output_handle(output).copy_to_cpu())


if __name__ == "__main__":
    for scores in Server(sys.argv[1]).predict([json.loads(row) for row in sys.argv[2:]]):
        print(*scores, sep="\t")
