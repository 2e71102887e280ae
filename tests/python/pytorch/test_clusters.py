"""Jobs of real processes. jobs.py has their programs, which check their own results too."""

import contextlib
import os
import re
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import flotilla.torch as ft
import pytest
import torch
from clicks import Clicks, assert_close

HERE = Path(__file__).resolve().parent
REPOSITORY = HERE.parents[2]
COMMAND = Path(sys.executable).with_name("flotilla")


def launch(servers, trainers, *program, options=(), code=0):
    if not isinstance(program[0], Path):
        program = (HERE / "jobs.py", *program)
    cluster = ["--server-num", str(servers), "--worker-num", str(trainers), *options]
    done = subprocess.run(
        [COMMAND, "launch", *cluster, "--", sys.executable, "-u", *program],
        capture_output=True,
        text=True,
        timeout=240,
    )
    assert done.returncode == code, done.stderr
    return done


def test_a_trainer_has_pytorchs_losses_and_one_round_trip_a_step():
    launch(2, 1, "one_trainer")


def test_two_sync_trainers_equal_one_on_the_joined_batches():
    launch(1, 2, "two_trainers")
    assert_close(ft.to_torch(ft.load(Clicks(), "out")).state_dict(), torch.load("plain.pt"))


@pytest.mark.parametrize("mode", ["sync", "async"])
def test_ones_own_wrapper_with_uneven_shards(mode, monkeypatch):
    if mode == "async":
        subprocess.run(
            "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=job "
            "-addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out cert.pem".split(),
            check=True,
            capture_output=True,
        )
        for name, file in {"CA": "cert.pem", "CERT": "cert.pem", "KEY": "key.pem"}.items():
            monkeypatch.setenv(f"FLOTILLA_TLS_{name}", file)
    launch(1, 2, "own_wrapper", mode)


def test_a_killed_or_pre_empted_job_ends_with_the_same_bits():
    expected = launch(1, 3, "resumable").stdout.splitlines()[-1]
    shutil.rmtree("checkpoints")
    killed = launch(1, 3, "resumable", "SIGKILL,2,1,6", options=["--max-restarts", "0"], code=75)
    assert "trainer 2" in killed.stderr
    lines = launch(2, 3, "resumable", "SIGTERM,1,2,0").stdout.splitlines()
    first, second = (line for line in lines if line.startswith("from"))
    assert first.startswith("from (1,") and second == "from (2, 1)"
    assert lines[-1] == expected


def test_a_trainer_that_waits_inside_pytorch_names_a_frozen_peer():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    job = {
        "PADDLE_PSERVERS_IP_PORT_LIST": f"127.0.0.1:{port}",
        "PADDLE_TRAINER_ENDPOINTS": "127.0.0.1:1,127.0.0.1:2",
        "GLOO_SOCKET_IFNAME": "lo",
    }
    roles = [{"TRAINING_ROLE": "PSERVER", "PADDLE_PSERVER_ID": "0"}]
    roles += [{"TRAINING_ROLE": "TRAINER", "PADDLE_TRAINER_ID": rank} for rank in "01"]
    with contextlib.ExitStack() as stack:
        processes = []
        for role in roles:
            process = subprocess.Popen(
                [sys.executable, HERE / "jobs.py", "resumable", "SIGSTOP,1,0,2"],
                env=os.environ | job | role,
                stderr=stack.enter_context(open(f"{len(processes)}.log", "w")),
                start_new_session=True,
            )
            processes.append(stack.enter_context(process))
            stack.callback(end_group, process.pid)
        assert processes[1].wait(120) == 75
    assert re.search("PeerLostError: .*trainer 1", Path("1.log").read_text())


def end_group(leader):
    with contextlib.suppress(ProcessLookupError):
        os.killpg(leader, 9)


def test_dense_parameters_that_are_not_shared_end_the_job():
    assert "dense parameters of its own" in launch(1, 2, "unshared_parameters", code=1).stderr


def test_a_table_may_be_larger_than_the_trainers_memory_limit():
    launch(1, 1, "large_table")


def test_the_example_learns_and_the_manual_quotes_it():
    example = REPOSITORY / "examples" / "torch_clicks.py"
    assert float(launch(1, 2, example).stdout.split()[-1]) > 0.75
    page = (REPOSITORY / "docs" / "pytorch.md").read_text()
    blocks = re.findall(r"^```py\n(.*?)^```", page, re.MULTILINE | re.DOTALL)
    lines = map(str.strip, example.read_text().splitlines())
    assert blocks
    assert [line for line in "".join(blocks).splitlines() if line.strip() not in lines] == []
