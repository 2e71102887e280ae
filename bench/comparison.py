"""Runs Flotilla and its peers in turn on a workload, and compares their speeds."""

import statistics
import subprocess
import sys

import parts
from contestants import (
    ALONE,
    ASYNC,
    BAGS,
    BFLOAT16,
    OUR_SERVER,
    OUR_TABLE,
    PADDLE,
    PYTORCH,
    SAME_SCRIPT,
    SYNC,
    TENSORFLOW,
    TORCHREC,
    Flotilla,
    Peer,
)
from figures import print_table, ratios, spread
from processes import RunFailed
from workloads import DNN, HAS_AVX512, HAS_BFLOAT16, LIGHT, Workload

CEILING = "Matrix-product ceiling"

# Each entry names two systems, and the least that the first's speed over the second's should be.
TARGETS = {
    DNN: [
        (ASYNC.name, CEILING, 0.6 if HAS_AVX512 else 0.75),
        (ASYNC.name, TENSORFLOW.name, 2.0),
        (ASYNC.name, PADDLE.name, 1.3),
        (SAME_SCRIPT.name, PADDLE.name, 3.0),
        (SYNC.name, ASYNC.name, 0.8),
        (ALONE.name, PYTORCH.name, 1.7),
        (ALONE.name, TORCHREC.name, 1.0),
        (BFLOAT16.name, ASYNC.name, 1.4),
    ],
    LIGHT: [
        (ASYNC.name, TENSORFLOW.name, 5.0),
        (ASYNC.name, PADDLE.name, 2.0),
        (SAME_SCRIPT.name, PADDLE.name, 3.0),
        (SYNC.name, ASYNC.name, 0.8),
        (ALONE.name, PYTORCH.name, 3.5),
        (ALONE.name, TORCHREC.name, 1.0),
        (OUR_TABLE.name, BAGS.name, 1.3),
        (OUR_TABLE.name, TORCHREC.name, 1.3),
        (OUR_SERVER.name, OUR_TABLE.name, 0.7),
    ],
}
RUN_ORDER: list[Flotilla | Peer] = [
    BFLOAT16,
    ASYNC,
    SYNC,
    TENSORFLOW,
    PADDLE,
    SAME_SCRIPT,
    ALONE,
    PYTORCH,
    BAGS,
    TORCHREC,
    OUR_TABLE,
    OUR_SERVER,
]


def compare(workload: Workload, rounds: int, with_peers: bool) -> bool:
    """Prints the speeds and their ratios, and returns whether every system ran.

    A system that fails is left out of the tables, and its error is printed.
    """
    workload.prepare()
    wanted = {name for first, second, _ in TARGETS[workload] for name in (first, second)}
    if BFLOAT16.name in wanted and not HAS_BFLOAT16:
        print(f"{BFLOAT16.name} is left out: this processor has no bfloat16 products")
        wanted.remove(BFLOAT16.name)
    selected = [one for one in RUN_ORDER if one.name in wanted]
    selected = [one for one in selected if with_peers or isinstance(one, Flotilla)]
    speeds: dict[str, list[float]] = {one.name: [] for one in selected}
    aucs: dict[str, list[float]] = {one.name: [] for one in selected}
    for turn in range(rounds):
        if CEILING in wanted:
            flops = parts.measure("multiply/f32")["multiply/f32"]
            speeds.setdefault(CEILING, []).append(flops / workload.flop_per_example)
        for contestant in (one for one in selected if one.name in speeds):
            print(f"{workload.name}, round {turn + 1}: {contestant.name}", file=sys.stderr)
            try:
                if turn == 0 and isinstance(contestant, Peer):
                    contestant.install()
                result = contestant.run(workload, seed=turn)
            except (RunFailed, subprocess.CalledProcessError) as error:
                print(f"{contestant.name} is left out: {error}")
                del speeds[contestant.name]
                continue
            speeds[contestant.name].append(result.examples_per_second)
            aucs[contestant.name].append(result.auc)

    rows = [
        (name, spread(runs, ",.0f"), spread(aucs[name], ".4f") if name in aucs else "")
        for name, runs in speeds.items()
    ]
    print_table(workload.name, ("", "Examples/s", "Held-out AUC"), rows)
    verdicts = []
    for first, second, target in TARGETS[workload]:
        if first in speeds and second in speeds:
            ratio = ratios(speeds[first], speeds[second])
            verdict = "met" if statistics.median(ratio) >= target else "missed"
            verdicts.append((f"{first} / {second}", spread(ratio, ".2f"), f"{target}, {verdict}"))
    print_table(f"{workload.name}, ratios", ("", "Ratio", "Target"), verdicts)
    return all(one.name in speeds for one in selected)
