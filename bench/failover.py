"""Measures what slices and replicas cost a calm job, and how long a kill holds training up."""

import itertools
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

from contestants import Flotilla, train_command
from figures import print_table, spread
from processes import DEADLINE_SECONDS, RunFailed, expect_success, started
from workloads import DNN, FLOTILLA, LIGHT, Workload

CLUSTER = "--server-num 2 --worker-num 2"
PLAIN = Flotilla("no slices", f"{CLUSTER} --slices off")
SLICED = Flotilla("2 slices", CLUSTER)
REPLICATED = Flotilla("2 replicas too", f"{CLUSTER} --replicas 2")

Status = dict[str, Any]


def step_in(status: Status) -> int:
    """Returns the step that every slice has reached."""
    return min((int(one["step"]) for one in status["servers"][0]["trainers"]), default=0)


def is_whole(status: Status) -> bool:
    members = status["view"]["members"]
    held = [
        sum(len(m.get(kind, [])) for kind in ("primary_of", "replica_of", "slices"))
        for m in members
    ]
    return held == [2, 2, 1, 1]


class RunningJob:
    """Follows a job through its launcher's log and through its second server."""

    def __init__(self, log: Path) -> None:
        self.log = log
        self.deadline = time.monotonic() + DEADLINE_SECONDS

    def latest(self, pattern: str) -> str:
        found = re.findall(pattern, self.log.read_text())
        return str(found[-1]) if found else ""

    def wait_for(self, holds: Callable[[Status], bool]) -> Status:
        while time.monotonic() < self.deadline:
            server = self.latest(r"status --servers \S+,(\S+)")
            command = [str(FLOTILLA), "status", "--json", "--timeout", "1", "--servers", server]
            printed = subprocess.run(command, capture_output=True, check=False).stdout
            status: Status = json.loads(printed or "{}")
            if "view" in status and holds(status):
                return status
            time.sleep(0.02)
        raise RunFailed(f"the job got no further\n{self.log.read_text()[-2000:]}")

    def kill(self, name: str) -> tuple[float, float]:
        """Returns the seconds until training has gone on, and until the job is whole again."""
        before = self.wait_for(is_whole)["view"]
        counter = f"{name.split()[0]}s_lost"
        os.kill(int(self.latest(rf"{name} is process (\d+)")), signal.SIGKILL)
        start = time.monotonic()
        # One step may have been on its way, so it takes two to show that the job goes on.
        step = step_in(self.wait_for(lambda now: now["view"][counter] > before[counter]))
        self.wait_for(lambda now: step_in(now) >= step + 2)
        stall = time.monotonic() - start
        self.wait_for(is_whole)
        return stall, time.monotonic() - start


def recovery_from_kill(workload: Workload, name: str) -> tuple[float, float]:
    """The kill comes late in an epoch, when the tables are full and there are most rows to skip."""
    options = f"{REPLICATED.options} --epochs 3 --no-checkpoints --log-level debug"
    late_step = 0.8 * workload.rows / workload.batch_size / 2
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "flotilla.log")
        with started([*train_command(workload), *options.split()], log) as process:
            job = RunningJob(log)
            job.wait_for(lambda now: step_in(now) >= late_step)
            times = job.kill(name)
            expect_success(process, log)
    return times


def report(rounds: int) -> None:
    figures: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for workload in (DNN, LIGHT):
        workload.generate()
        for turn in range(rounds):
            print(f"failover, round {turn + 1}: {workload.name}", file=sys.stderr)
            speeds = {
                one: one.run(workload).examples_per_second for one in (PLAIN, SLICED, REPLICATED)
            }
            for less, more in itertools.pairwise(speeds):
                label = f"The speed with {more.name}, over that with {less.name}"
                figures[label][workload.name].append(speeds[more] / speeds[less])
            for name in ("trainer 0", "server 0"):
                stall, whole = recovery_from_kill(workload, name)
                figures[f"From the kill of {name} until training goes on (s)"][
                    workload.name
                ].append(stall)
                figures[f"Until a new {name} has its share (s)"][workload.name].append(whole)
    rows = [
        [name, *(spread(runs, ".2f") for runs in own.values())] for name, own in figures.items()
    ]
    print_table("Slices and replicas", ("", DNN.name, LIGHT.name), rows)
