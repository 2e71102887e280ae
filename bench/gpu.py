"""Flotilla and eager PyTorch in turn on one GPU, with the PyTorch of the Python that runs this."""

import argparse
import dataclasses
import statistics
import sys

from contestants import PYTORCH, Flotilla, Peer, Result
from figures import print_table, ratios, spread
from processes import RunFailed
from workloads import DNN

WORKLOAD = dataclasses.replace(DNN, rows=819_200, batch_size=4096, epochs=3)
TARGET = 2  # The least ratio of Flotilla's speed to that of PyTorch with its table on the host.


def contestants(device: str) -> list[Flotilla | Peer]:
    def pytorch(name: str, table_device: str) -> Peer:
        options = ("--device", device, "--table-device", table_device)
        return dataclasses.replace(PYTORCH, name=name, packages=(), options=options)

    return [
        Flotilla("Flotilla", f"--device {device}"),
        pytorch("PyTorch, table on the host", "cpu"),
        pytorch("PyTorch, table on the card", device),
        Flotilla("Flotilla bf16", f"--device {device} --precision bf16"),
        Flotilla("Flotilla with 2 servers", f"--device {device} --server-num 2"),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, choices=range(1, 10), default=3)
    parser.add_argument("--device", choices=("cuda", "cpu"), default="cuda", help="cpu rehearses")
    options = parser.parse_args()
    WORKLOAD.prepare()
    systems = contestants(options.device)
    results: dict[str, list[Result]] = {one.name: [] for one in systems}
    for turn in range(options.rounds):
        for one in systems:
            print(f"round {turn + 1}: {one.name}", file=sys.stderr)
            results[one.name].append(one.run(WORKLOAD))

    speeds = {name: [run.examples_per_second for run in runs] for name, runs in results.items()}
    rows = [
        (name, spread(speeds[name], ",.0f"), spread([run.auc for run in runs], ".4f"))
        for name, runs in results.items()
    ]
    title = f"{WORKLOAD.name} at batch {WORKLOAD.batch_size} on {options.device}"
    print_table(title, ("", "Examples/s", "Held-out AUC"), rows)
    over_host, over_card = (ratios(speeds["Flotilla"], speeds[one.name]) for one in systems[1:3])
    verdict = "met" if statistics.median(over_host) >= TARGET else "missed"
    verdicts = [
        (systems[1].name, spread(over_host, ".2f"), f"{TARGET}, {verdict}"),
        (systems[2].name, spread(over_card, ".2f"), ""),
    ]
    print_table("Flotilla's speed over that of", ("", "Ratio", "Target"), verdicts)
    if verdict == "missed":
        sys.exit(1)


if __name__ == "__main__":
    try:
        main()
    except RunFailed as error:
        sys.exit(str(error))
