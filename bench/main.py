"""Measures Flotilla's speed. docs/performance.md gives the method."""

import argparse
import os
import sys
from pathlib import Path

import psutil

import checkpoints
import commands
import comparison
import delay
import failover
import parts
import quality
import scaling
import serving
from peers.setting import CORES
from processes import RunFailed
from workloads import DNN, LIGHT

SECTIONS = (
    DNN.name,
    LIGHT.name,
    "commands",
    "checkpoints",
    "failover",
    "serving",
    "delay",
    "parts",
    "scaling",
)


def main() -> int:
    if sys.argv[1:2] == ["quality"]:
        return quality.main(sys.argv[2:])
    epilog = "./run bench quality --help describes the comparison of models' quality."
    parser = argparse.ArgumentParser("./run bench", description=__doc__, epilog=epilog)
    parser.add_argument("sections", nargs="*", help=f"of {', '.join(SECTIONS)} (default all)")
    parser.add_argument("--rounds", type=int, default=3, help="default 3")
    parser.add_argument("--no-peers", action="store_true", help="neither install nor run them")
    parser.add_argument(
        "--baseline",
        type=lambda path: Path(path).resolve(),
        metavar="PROGRAM",
        help="another build's flotilla, which takes turns with this one in the section commands",
    )
    options = parser.parse_args()
    sections = options.sections or SECTIONS
    if unknown := [name for name in sections if name not in SECTIONS]:
        parser.error(f"there is no section {unknown[0]!r}; choose from {', '.join(SECTIONS)}")
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")

    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:CORES])
    psutil.cpu_times_percent()
    all_ran = True
    for workload in (DNN, LIGHT):
        if workload.name in sections:
            all_ran &= comparison.compare(workload, options.rounds, not options.no_peers)
    if "commands" in sections:
        commands.report(options.rounds, options.baseline, not options.no_peers)
    if "checkpoints" in sections:
        checkpoints.report(options.rounds)
    if "failover" in sections:
        failover.report(options.rounds)
    if "serving" in sections:
        serving.report(options.rounds, not options.no_peers)
    if "delay" in sections:
        delay.report(options.rounds)
    if "parts" in sections:
        parts.report(options.rounds)
    if "scaling" in sections:
        scaling.report()
    print(f"\nA hypervisor took {psutil.cpu_times_percent().steal:.1f}% of the time.")
    return 0 if all_ran else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except RunFailed as error:
        sys.exit(str(error))
