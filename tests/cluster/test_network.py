"""Tests jobs on several hosts, each with its own address, and over links that are cut."""

import json
import os
import re
import signal
import time
from pathlib import Path

import pytest
from support import (
    JOB,
    TOKEN,
    expect_bits_of_calm_run,
    member_id,
    restarts,
    sh,
    stop_and_expect_calm_bits,
    text_of,
    wait_for_text,
    wait_until,
)


@pytest.fixture
def tls():
    """Returns a function that certifies one host's name, and gives that host's TLS variables."""
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -days 2"
    sh(f"{request} -subj /CN=authority -keyout ca.key -out ca.pem")

    def variables(host):
        sh(
            f"{request} -subj /CN={host} -keyout {host}.key -out {host}.pem -CA ca.pem "
            f"-CAkey ca.key -addext subjectAltName=DNS:{host} -addext basicConstraints=CA:FALSE"
        )
        return {
            "FLOTILLA_TLS_CA": "ca.pem",
            "FLOTILLA_TLS_CERT": f"{host}.pem",
            "FLOTILLA_TLS_KEY": f"{host}.key",
        }

    return variables


def start_tls_job(processes, tls, timeout):
    command = f"{JOB} --output out --master a:6169 --nnodes 3 --timeout {timeout}"
    launchers = {
        host: processes.start(host, f"{command} --host {host}", tls(host)) for host in "cba"
    }
    launchers["a"].wait_for("epoch 2 of")
    return launchers


# TCP retransmits after about 6 s and then 13 s, so a job that relied on TCP's own retries would
# exceed the timeout.
def test_a_cut_shorter_than_the_timeout_is_survived(network, processes, tls):
    launchers = start_tls_job(processes, tls, timeout=12)
    with network.cut("c"):
        time.sleep(8)
        assert "epoch 20 of" not in text_of(launchers["a"].log)
    for launcher in launchers.values():
        launcher.expect_exit(0)
    assert restarts() == 0
    expect_bits_of_calm_run(trainers=3)


@pytest.mark.parametrize("host", ["c", "a"])
def test_a_longer_cut_is_named_and_the_job_recovers(network, processes, tls, host):
    launchers = start_tls_job(processes, tls, timeout=5)
    with network.cut(host):
        for launcher in launchers.values():
            launcher.wait_for("restarting the job")
    for launcher in launchers.values():
        launcher.expect_exit(0)
    assert "the master at a:6169 has been silent for 5 s" in text_of(launchers["c"].log)
    assert re.search(
        r"machine \d at [bc]: its launcher has been silent", text_of(launchers["a"].log)
    )
    assert restarts() > 0
    expect_bits_of_calm_run(trainers=3)


def start_on_three_machines(processes, job):
    command = f"{job} --output out --master a:6169 --nnodes 3"
    launchers = {host: processes.start(host, f"{command} --host {host}", TOKEN) for host in "abc"}
    launchers["a"].wait_for("epoch 2 of")
    return launchers


def server_endpoints():
    return text_of("0-a.log").split("flotilla status --servers ")[1].split()[0]


def wait_until_whole(losses):
    """Waits until the job has outlasted that many losses, and has all its members and copies."""

    def is_whole():
        printed = sh(
            f"flotilla status --json --servers {server_endpoints()}", env=os.environ | TOKEN
        )
        view = json.loads(printed)["view"]
        kinds = ("primary_of", "replica_of", "slices")
        held = [sum(len(member.get(kind, [])) for kind in kinds) for member in view["members"]]
        return view["servers_lost"] + view["trainers_lost"] >= losses and held == [2, 2, 2, 1, 1, 1]

    wait_until("a whole job", is_whole)


def wait_for_two_checkpoints():
    saved = set(Path("out/checkpoints").glob("checkpoint-*"))
    wait_until(
        "two more checkpoints",
        lambda: len(set(Path("out/checkpoints").glob("checkpoint-*")) - saved) >= 2,
    )


def reset_busiest_connection(host):
    """Resets one connection to a server, as a proxy or a firewall that forgets it would."""
    listed = sh(f"ip netns exec {host} ss -tinHO state established")
    found = re.findall(r"^\d+\s+\d+\s+\S+:(\d+)\s.* bytes_sent:(\d+)", listed, re.MULTILINE)
    servers = re.findall(r":(\d+)", server_endpoints())
    port, _ = max((one for one in found if one[0] not in servers), key=lambda one: int(one[1]))
    assert sh(f"ip netns exec {host} ss -tnHK sport = :{port}"), (
        "ss -K needs CONFIG_INET_DIAG_DESTROY"
    )


def test_a_slice_whose_own_link_is_reset_begins_again(network, processes):
    job = f"{JOB} --epochs 1000000 --slices 3"
    launchers = start_on_three_machines(processes, job)
    reset_busiest_connection("c")
    wait_for_text("out/log/serverlog.0", "has lost its link to a server")
    wait_for_two_checkpoints()
    stop_and_expect_calm_bits(launchers.values(), job)


def test_a_job_with_replicas_trains_on_through_cuts(network, processes):
    job = f"{JOB} --epochs 1000000 --slices 3"
    launchers = start_on_three_machines(processes, f"{job} --replicas 2 --failover-after 0.5")
    wait_until_whole(0)

    def expect_progress_after_losses(witness, losses):
        log = f"out/log/serverlog.{'abc'.index(witness)}"
        wait_until("the loss", lambda: text_of(log).count("goes on without it") >= losses)
        wait_for_two_checkpoints()

    # The first machine has server 0, slice 0 and the master.
    with network.cut("a"):
        expect_progress_after_losses("b", 2)
    wait_until_whole(2)
    with network.cut("c"):
        expect_progress_after_losses("b", 4)
    wait_until_whole(4)
    with network.cut_between("a", "c"):
        expect_progress_after_losses("b", 5)
    wait_until_whole(5)
    stop_and_expect_calm_bits(launchers.values(), job)


def test_machines_find_their_own_ipv6_addresses(network, processes):
    command = f"{JOB} --epochs 1 --output out --master [{network.address6('b')}]:6169 --nnodes 3"
    for launcher in [processes.start(host, command, TOKEN) for host in "abc"]:
        launcher.expect_exit(0)
    for index, host in enumerate("bac"):
        assert f"at [{network.address6(host)}]:" in text_of(f"out/log/serverlog.{index}")
    expect_bits_of_calm_run(3, f"{JOB} --epochs 1")


def test_each_machine_starts_its_share_of_the_lists_and_restarts_it(network, processes):
    lists = f"--servers a:6170,{network.address('b')}:6170 --workers b,c,c"
    command = f"{JOB} --output out {lists} --log-level debug"
    launchers = {host: processes.start(host, command, TOKEN) for host in "abc"}
    launchers["b"].wait_for("epoch 2 of")
    os.kill(member_id(launchers["a"].log, "server 0"), signal.SIGKILL)
    launchers["a"].expect_exit(0, "servers (1 of 2) and trainers (0 of 3)")
    launchers["b"].expect_exit(0, "servers (1 of 2) and trainers (1 of 3)")
    launchers["c"].expect_exit(0, "servers (0 of 2) and trainers (2 of 3)")
    assert restarts() > 0
    expect_bits_of_calm_run(trainers=3)


def test_paddle_operators_variables_suffice_though_names_resolve_late(network, processes):
    """When paddle-operator uses Services, PADDLE_PORT is not the port in its endpoint lists."""
    pods = {"job-ps-0": "a", "job-ps-1": "b", "job-worker-0": "c", "job-worker-1": "hub"}
    for pod, host in pods.items():
        role = "PSERVER" if "ps" in pod else "TRAINER"
        variables = {
            "POD_IP": pod,
            "PADDLE_TRAINER_ID": pod[-1],
            "TRAINING_ROLE": role,
            "PADDLE_TRAINING_ROLE": role,
            "PADDLE_PSERVERS_IP_PORT_LIST": "job-ps-0:36000,job-ps-1:36000",
            "PADDLE_TRAINER_ENDPOINTS": "job-worker-0:36000,job-worker-1:36000",
            "PADDLE_TRAINERS": "job-worker-0,job-worker-1",
            "PADDLE_TRAINERS_NUM": "2",
            "PADDLE_PORT": "41234",
            "TRAINER_PORTS_NUM": "20",
        }
        launcher = "flotilla launch" if pod.endswith("1") else ""
        processes.start(host, f"{launcher} {JOB} --epochs 1 --output out", variables | TOKEN)
    processes[0].wait_for("for the name 'job-ps-0' to resolve")
    # The second server gets the schema from the first, and only then opens its own port.
    network.publish({network.address("a"): "job-ps-0"})
    wait_for_text("log/serverlog.1", "for the name 'job-ps-1' to resolve")
    network.publish({network.address(host): pod for pod, host in pods.items()})
    for process in processes:
        process.expect_exit(0)
    expect_bits_of_calm_run(2, f"{JOB} --epochs 1")


def test_a_new_pod_hosts_the_master_once_the_name_has_moved_to_it(network, processes):
    job = f"{JOB} --epochs 1"
    command = f"{job} --output out --master first-pod:6169 --nnodes 2 --timeout 30"
    network.publish({network.address("c"): "first-pod"})
    launchers = [
        processes.start(host, command, TOKEN | {"POD_IP": network.address(host)}) for host in "ab"
    ]
    launchers[0].wait_for("waiting for the master")
    network.publish({network.address("a"): "first-pod"})
    for launcher in launchers:
        launcher.expect_exit(0)
    expect_bits_of_calm_run(2, job)


def test_a_master_beyond_loopback_needs_a_guard(processes):
    for host in "ab":
        launcher = processes.start(host, "flotilla launch --master a:6169 --nnodes 2 true")
        launcher.expect_exit(2, "FLOTILLA_JOB_TOKEN")


def test_a_master_whose_name_is_loopback_on_its_host_says_so(network, processes):
    network.publish({"127.0.1.1": "a"})
    launcher = processes.start("a", "flotilla launch --master a:6169 --nnodes 2 --timeout 3 true")
    launcher.expect_exit(75, "Here that name is 127.0.1.1, which no other machine can reach")
