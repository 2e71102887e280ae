"""Measures what checkpoints cost training: the longest stall, a delta's size, and lost speed."""

import json
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

from contestants import KEEP_FREED_MEMORY, train_command
from figures import print_table, ratios, spread
from processes import expect_success, started
from workloads import FLOTILLA, LIGHT, PROGRAMS

ROWS = 10_000_000
SHAPES = {"Alone": "", "1 server": "--server-num 1", "2 servers": "--server-num 2"}


def stalls_of(shape: str) -> dict[str, float]:
    command: list[object] = [PROGRAMS / "checkpoint_stalls", ROWS, "checkpoints"]
    if shape:
        command = [FLOTILLA, "launch", "--worker-num", 1, *shape.split(), "--", *command]
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "stalls.log")
        with started(command, log, KEEP_FREED_MEMORY) as process:
            expect_success(process, log)
        (line,) = (line for line in log.read_text().splitlines() if line.startswith("{"))
    return dict(json.loads(line))


def speed_of(options: str) -> float:
    command = [*train_command(LIGHT), "--epochs", 1, *options.split()]
    command[command.index("--embedding-dim") + 1] = 64
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "flotilla.log")
        with started(command, log) as process:
            expect_success(process, log)
        summary = json.loads(Path(folder, "out", "summary.json").read_text())
    return float(summary["examples_per_second"])


def report(rounds: int) -> None:
    LIGHT.generate()
    figures: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for turn in range(rounds):
        for name, shape in SHAPES.items():
            print(f"checkpoints, round {turn + 1}: {name}", file=sys.stderr)
            own = stalls_of(shape)
            own["calm"] = speed_of(shape)
            own["saving"] = speed_of(f"{shape} --checkpoint-every 100")
            for key, value in own.items():
                figures[name][key].append(value)

    def column(own: dict[str, list[float]]) -> list[str]:
        return [
            spread(own["pause_ms"], ".1f"),
            spread(own["longest_ms"], ".1f"),
            spread(own["usual_ms"], ".1f"),
            spread([time / 1000 for time in own["writing_ms"]], ".1f"),
            spread(ratios(own["delta_bytes"], own["whole_bytes"]), ".2%"),
            spread([1 - kept for kept in ratios(own["saving"], own["calm"])], ".0%"),
        ]

    names = [
        "The pause that fixes the step (ms)",
        "The longest step while it is written (ms)",
        "The longest of 500 steps without one (ms)",
        "The time to write it (s)",
        "A delta with 1% of the rows, over the whole",
        f"The speed that {LIGHT.name} loses, 64 wide, with one every 100 steps",
    ]
    rows = list(zip(names, *(column(own) for own in figures.values()), strict=True))
    print_table(f"Checkpoints of {ROWS:,} rows", ("", *figures), rows)
