"""Helpers that simulate several hosts on one machine, and run processes on them."""

import contextlib
import json
import os
import random
import shlex
import signal
import subprocess
import time
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]
DEADLINE_SECONDS = 120
TOKEN = {"FLOTILLA_JOB_TOKEN": "a-secret-for-tests"}

# This job runs long enough for a test to interrupt it after its first epoch.
JOB = (
    "flotilla train --data rows --format libsvm --model deepfm --min-count 2 --batch-size 16 "
    "--holdout 0 --epochs 20 --checkpoint-every 100"
)


def sh(command, timeout=DEADLINE_SECONDS, **options):
    """Runs a shell command, checks that it succeeds, and returns its output."""
    result = subprocess.run(
        ["bash", "-euo", "pipefail", "-c", command],
        capture_output=True,
        text=True,
        timeout=timeout,
        **options,
    )
    assert result.returncode == 0, f"{command}\n{result.stdout}{result.stderr}"
    return result.stdout


def succeeds(command):
    return subprocess.run(command, shell=True, capture_output=True).returncode == 0


def wait_until(what, holds):
    """Polls `holds` until its result is true, and returns that. `what` names it in a failure."""
    deadline = time.monotonic() + DEADLINE_SECONDS
    while not (result := holds()):
        assert time.monotonic() < deadline, f"gave up on {what}"
        time.sleep(0.02)
    return result


def text_of(path):
    return Path(path).read_text() if Path(path).exists() else ""


def wait_for_text(path, words):
    wait_until(f"{words!r} in {path}", lambda: words in text_of(path))


def member_id(launcher_log, member):
    """Returns the process id of a member such as "server 0", from a launcher's debug log."""
    return int(text_of(launcher_log).split(f"{member} is process ")[-1].split()[0])


def libsvm_rows(count):
    draw = random.Random(0).randrange
    rows = [(draw(10), draw(10), draw(10, 60)) for _ in range(count)]
    return "".join(f"{int(clue < bar)} {clue}:1 {noise}:0.5\n" for clue, bar, noise in rows)


def restarts():
    """Returns how many times the job in the folder "out" was restarted."""
    return json.loads(text_of("out/summary.json"))["restarts"]


def expect_bits_of_calm_run(trainers, job=JOB):
    """Runs the job again with no failures, and checks that "out" has the same model bytes."""
    sh(f"{job} --server-num 1 --worker-num {trainers} --output calm")
    sh("cmp out/model/model.flotilla calm/model/model.flotilla")


def stop_and_expect_calm_bits(launchers, job):
    """Pre-empts an endless job that was never restarted, and ends its next epoch in one process.

    The model must then be that of a run with no failures. `job` must give the slices.
    """
    for launcher in launchers:
        launcher.child.send_signal(signal.SIGTERM)
    for launcher in launchers:
        launcher.expect_exit(75)
        assert "restarting the job" not in text_of(launcher.log)
    finished_epochs = text_of("out/metrics.jsonl").count('"kind":"epoch"')
    job += f" --epochs {finished_epochs + 2}"
    assert "resuming from" in sh(f"{job} --output out 2>&1")
    sh(f"{job} --output calm && cmp {{out,calm}}/model/model.flotilla")


class Network:
    """Simulated hosts, which are network namespaces on one bridge. This process is the host "hub".

    The hosts exist for the length of a `with` block.
    """

    def __init__(self, hosts):
        self.hosts = hosts
        self.numbers = {host: number for number, host in enumerate(["hub", *hosts], start=1)}

    def __enter__(self):
        sh("hostname hub && ip link add bridge0 address 02:00:00:00:00:01 type bridge")
        self._configure("ip", "hub", "bridge0")
        for host in self.hosts:
            sh(
                f"ip netns add {host} && ip link add to-{host} up master bridge0 type veth "
                f"peer name eth0 address {self._mac(host)} netns {host} && "
                f"ip -n {host} link set lo up"
            )
            self._configure(f"ip -n {host}", host, "eth0")
        self.publish({self.address(host): host for host in self.numbers})
        return self

    def __exit__(self, *_):
        for host in self.hosts:
            sh(f"ip link delete to-{host} && ip netns delete {host}")
        sh("ip link delete bridge0")

    def address(self, host):
        return f"10.7.0.{self.numbers[host]}"

    def address6(self, host):
        return f"fd07::{self.numbers[host]}"

    def publish(self, names):
        """Replaces the entries of /etc/hosts. `names` maps each address to its name."""
        lines = [f"{address} {name}\n" for address, name in names.items()]
        Path("/etc/hosts").write_text("127.0.0.1 localhost\n" + "".join(lines))

    @contextlib.contextmanager
    def cut(self, host):
        """Silently drops the host's packets. TCP takes longest to notice this kind of failure."""
        sh(f"ip link set to-{host} nomaster")
        yield
        sh(f"ip link set to-{host} master bridge0")

    @contextlib.contextmanager
    def cut_between(self, *hosts):
        """Silently drops the packets between these hosts, which still reach all others."""
        sh(" && ".join(f"bridge link set dev to-{host} isolated on" for host in hosts))
        yield
        sh(" && ".join(f"bridge link set dev to-{host} isolated off" for host in hosts))

    def _mac(self, host):
        return f"02:00:00:00:00:{self.numbers[host]:02x}"

    def _configure(self, ip, host, device):
        sh(
            f"{ip} link set {device} up && "
            f"{ip} address add {self.address(host)}/24 dev {device} && "
            f"{ip} address add {self.address6(host)}/64 dev {device} nodad"
        )
        for other in self.numbers.keys() - {host}:
            sh(f"{ip} neighbour add {self.address(other)} lladdr {self._mac(other)} dev {device}")


def on_host(host):
    """Returns the words to put before a command so that it runs on this host."""
    enter = ["ip", "netns", "exec", host, "unshare", "--uts"]
    return [] if host == "hub" else [*enter, "sh", "-c", 'hostname "$0" && exec "$@"', host]


class Process:
    """A command that runs on one host in its own process group, and writes to a log file."""

    def __init__(self, host, command, variables, log):
        self.log = log
        words = shlex.split(command) if isinstance(command, str) else command
        with open(log, "w") as output:
            self.child = subprocess.Popen(
                on_host(host) + words,
                env=os.environ | variables,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )

    def wait_for(self, words):
        wait_until(repr(words), lambda: words in text_of(self.log) or self.child.poll() is not None)
        assert words in text_of(self.log)

    def expect_exit(self, code=0, words=""):
        assert self.child.wait(DEADLINE_SECONDS) == code
        assert words in text_of(self.log)

    def kill(self):
        if self.child.poll() is None:
            os.killpg(self.child.pid, signal.SIGKILL)
        self.child.wait()


class Processes(list):
    """Owns the processes of one test.

    At the end of a `with` block it kills them and prints their logs, which pytest shows if the test
    has failed.
    """

    def start(self, host, command, variables=None):
        log = Path(f"{len(self)}-{host}.log").resolve()
        self.append(Process(host, command, variables or {}, log))
        return self[-1]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self:
            process.kill()
        for log in sorted(
            [*Path().glob("*.log"), *Path().glob("*.out"), *Path().glob("out/log/*")]
        ):
            print(f"--- {log}\n{text_of(log)[-3000:]}")
