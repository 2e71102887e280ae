"""Jobs with slices or replicas, whose processes are killed and frozen while they train."""

import contextlib
import itertools
import json
import os
import re
import signal
import socket
import time
from pathlib import Path

from live import DEADLINE_SECONDS, Command, wait_until
from sales import run, succeed

TRAIN = "train --data rows.tsv --format criteo --model deepfm --batch-size 32 --holdout 0"


def write_rows(count):
    succeed(f"generate --rows {count} --output rows.tsv")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as spare:
        return spare.getsockname()[1]


def model_bytes(output):
    return Path(output, "model/model.flotilla").read_bytes()


def summary(output):
    return json.loads(Path(output, "summary.json").read_text())


def finished_epochs():
    records = map(json.loads, Path("out/metrics.jsonl").read_text().splitlines())
    return sum(record["kind"] == "epoch" for record in records)


def calm_model(options):
    succeed(f"{TRAIN} {options} --output calm")
    return model_bytes("calm")


class JobEnded(Exception):
    pass


class Launcher(Command):
    def __init__(self, running, words):
        verb, rest = words.split(maxsplit=1)
        super().__init__(running, f"{verb} --log-level debug {rest}")

    def process_id(self, name):
        """Returns that of the latest process with a name such as "server 0"."""
        return int(re.findall(rf"{name} is process (\d+)", self.log)[-1])

    def send(self, name, number):
        with contextlib.suppress(ProcessLookupError):
            os.kill(self.process_id(name), number)

    def expect_exit(self, code=0):
        assert self.process.wait(DEADLINE_SECONDS) == code, self.log[-5000:]


class Job(Launcher):
    """The launcher that has the servers. Its waits raise JobEnded if it ends first."""

    def __init__(self, running, words):
        super().__init__(running, words)
        self.servers = self.wait_for(r"flotilla status --servers (\S+)")[1].split(",")

    def status(self, without=None):
        """Asks every server but the one of that name. It returns None if one does not answer."""
        asked = [at for index, at in enumerate(self.servers) if f"server {index}" != without]
        result = run(f"status --json --timeout 1 --servers {','.join(asked)}")
        if self.process.poll() is not None:
            raise JobEnded
        status = json.loads(result.stdout) if result.returncode == 0 else {}
        return status if "view" in status else None

    def wait_for_status(self, what, holds, without=None):
        def fitting_status():
            status = self.status(without)
            return status if status and holds(status) else None

        return wait_until(what, fitting_status)

    def wait_until_whole(self, trainers, replicas=1):
        """Waits until the job has all its members and copies, and its slices are shared evenly."""

        def is_whole(status):
            members = status["view"]["members"]
            copies = sum(len(m.get("primary_of", []) + m.get("replica_of", [])) for m in members)
            loads = [len(member["slices"]) for member in members if "slices" in member]
            return (
                copies == replicas * len(self.servers)
                and len(loads) == trainers
                and sum(loads) == max(len(server["trainers"]) for server in status["servers"])
                and max(loads) - min(loads) <= 1
            )

        return self.wait_for_status("all members and copies", is_whole)

    def wait_for_steps(self, count=3, without=None):
        """Waits until every slice is this many steps beyond where any is now."""
        goal = max(steps_in(self.wait_for_status("a step", steps_in, without))) + count
        self.wait_for_status("more steps", lambda now: min(steps_in(now) or [0]) >= goal, without)

    def kill(self, name):
        """Returns the seconds until the job had noted the loss, and training had gone on."""
        losses = losses_in(self.wait_for_status("an answer", bool, name))
        self.send(name, signal.SIGKILL)
        start = time.monotonic()
        self.wait_for_status("the loss", lambda status: losses_in(status) > losses, name)
        self.wait_for_steps(1, name)
        return time.monotonic() - start

    def freeze(self, name, until_lost):
        losses = losses_in(self.wait_for_status("an answer", bool, name))
        self.send(name, signal.SIGSTOP)
        try:
            self.wait_for_status(
                "the loss", lambda status: losses_in(status) > losses or not until_lost, name
            )
            if until_lost:
                self.wait_for_steps(1, name)
        finally:
            self.send(name, signal.SIGCONT)


class EndlessJob(Job):
    """A job in the folder "out" that cannot end before the test has done with it."""

    def __init__(self, running, options, shape):
        self.options = options
        self.words = f"{TRAIN} {options} --epochs 1000000 --output out"
        super().__init__(running, f"{self.words} {shape}")

    def add_trainers(self, running, options):
        return Launcher(running, f"{self.words} --servers {','.join(self.servers)} {options}")

    def expect_calm_bits(self, restarts=0):
        """Stops it with a checkpoint, ends the next epoch from there, and compares the model."""
        assert (self.stop(), self.log.count("restarting the job")) == (75, restarts), self.log
        options = f"{self.options} --epochs {finished_epochs() + 2}"
        assert "resuming from" in run(f"{TRAIN} {options} --output out").stderr
        assert model_bytes("out") == calm_model(options)


def steps_in(status):
    """Returns each slice's step, as the server that is furthest has it."""
    by_server = [[one["step"] for one in server["trainers"]] for server in status["servers"]]
    return max(by_server, key=sum)


def losses_in(status):
    return status["view"]["servers_lost"] + status["view"]["trainers_lost"]


def random_faults(draw, victims):
    """Yields kinds and victims. It begins with each kind of fault of each role's first process."""
    yield from itertools.product(["kill", "freeze"], ["server 0", "trainer 0"])
    while True:
        yield draw.choice(["kill"] * 3 + ["freeze"] * 2 + ["pause"]), draw.choice(victims)


def torment(job, planned, draw, trainers, replicas):
    """Takes faults from the list and makes them, one at a time, until the job ends.

    It yields each kill's victim, and the seconds that it cost.
    """
    with contextlib.suppress(JobEnded):
        while planned:
            job.wait_until_whole(trainers, replicas)
            job.wait_for_steps(draw.randrange(20))
            kind, victim = planned[0]
            if kind == "kill":
                yield victim, job.kill(victim)
            else:
                job.freeze(victim, until_lost=kind == "freeze")
            del planned[0]


def names(servers, trainers):
    return [f"server {i}" for i in range(servers)] + [f"trainer {i}" for i in range(trainers)]
