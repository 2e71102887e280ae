"""Flotilla and its peers in turn, on each workload."""

import statistics
import subprocess
import sys

import parts
from contestants import ALONE, ASYNC, BFLOAT16, PADDLE, PYTORCH, SYNC, TENSORFLOW, Flotilla, Peer
from figures import print_table, ratios, spread
from processes import RunFailed
from workloads import DNN, HAS_BFLOAT16, LIGHT, Workload

CEILING = "Matrix-product ceiling"

# The least that the first's speed should be, over the second's.
TARGETS = {
    DNN: [
        (ASYNC.name, CEILING, 0.7),
        (ASYNC.name, TENSORFLOW.name, 1.8),
        (ASYNC.name, PADDLE.name, 1.3),
        (SYNC.name, ASYNC.name, 0.8),
        (ALONE.name, PYTORCH.name, 1.5),
        (BFLOAT16.name, ASYNC.name, 1.4),
    ],
    LIGHT: [
        (ASYNC.name, TENSORFLOW.name, 3.5),
        (ASYNC.name, PADDLE.name, 2.0),
        (SYNC.name, ASYNC.name, 0.8),
        (ALONE.name, PYTORCH.name, 3.0),
    ],
}
IN_TURN: list[Flotilla | Peer] = [BFLOAT16, ASYNC, SYNC, TENSORFLOW, PADDLE, ALONE, PYTORCH]


def compare(workload: Workload, rounds: int, with_peers: bool) -> bool:
    """Returns whether every contestant ran. One that fails is left out, with its reason."""
    workload.prepare()
    wanted = {name for first, second, _ in TARGETS[workload] for name in (first, second)}
    if BFLOAT16.name in wanted and not HAS_BFLOAT16:
        print(f"{BFLOAT16.name} is left out: this processor has no bfloat16 products")
        wanted.remove(BFLOAT16.name)
    entered = [one for one in IN_TURN if one.name in wanted]
    entered = [one for one in entered if with_peers or isinstance(one, Flotilla)]
    speeds: dict[str, list[float]] = {one.name: [] for one in entered}
    aucs: dict[str, list[float]] = {one.name: [] for one in entered}
    for turn in range(rounds):
        if CEILING in wanted:
            flops = parts.measure("multiply/f32")["multiply/f32"]
            speeds.setdefault(CEILING, []).append(flops / workload.flop_per_example)
        for contestant in (one for one in entered if one.name in speeds):
            print(f"{workload.name}, round {turn + 1}: {contestant.name}", file=sys.stderr)
            try:
                if turn == 0 and isinstance(contestant, Peer):
                    contestant.install()
                result = contestant.run(workload)
            except (RunFailed, subprocess.CalledProcessError) as error:
                print(f"{contestant.name} is left out: {error}")
                del speeds[contestant.name]
                continue
            speeds[contestant.name].append(result.examples_per_second)
            aucs[contestant.name].append(result.auc)

    rows = [
        (name, spread(own, ",.0f"), spread(aucs[name], ".4f") if name in aucs else "")
        for name, own in speeds.items()
    ]
    print_table(workload.name, ("", "Examples/s", "Held-out AUC"), rows)
    verdicts = []
    for first, second, target in TARGETS[workload]:
        if first in speeds and second in speeds:
            own = ratios(speeds[first], speeds[second])
            verdict = "met" if statistics.median(own) >= target else "missed"
            verdicts.append((f"{first} / {second}", spread(own, ".2f"), f"{target}, {verdict}"))
    print_table(f"{workload.name}, ratios", ("", "Ratio", "Target"), verdicts)
    return all(one.name in speeds for one in entered)
