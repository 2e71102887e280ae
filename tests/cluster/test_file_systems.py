"""Tests jobs whose output is on a shared file system, for which FUSE mounts stand in."""

import os
import sys
from pathlib import Path

import pytest
from support import JOB, expect_bits_of_calm_run, sh, succeeds, wait_until

SHORT_JOB = f"{JOB} --epochs 3"


@pytest.fixture
def mount(processes):
    """Yields a function that mounts the folder "shared" at a path, with some quirks."""
    mounted = []

    def mount_at(path, *quirks):
        sh(f"mkdir -p shared {path}")
        script = Path(__file__).with_name("shared_mount.py")
        daemon = processes.start("hub", [sys.executable, str(script), "shared", path, *quirks])
        wait_until("the mount", lambda: os.path.ismount(path) or daemon.child.poll() is not None)
        assert os.path.ismount(path)
        mounted.append(path)

    yield mount_at
    for path in mounted:
        sh(f"umount --lazy {path}")


def test_every_checkpoint_is_whole_though_a_server_caches_names(mount, processes):
    mount("out", "cached-names")
    job = f"{SHORT_JOB} --keep-checkpoints 100 --output"
    cluster = {
        "PADDLE_PSERVERS_IP_PORT_LIST": "127.0.0.1:6170,127.0.0.1:6171",
        "PADDLE_TRAINERS_NUM": "1",
        "PADDLE_JOB_ID": "one-job",
    }
    server = cluster | {"TRAINING_ROLE": "PSERVER", "POD_IP": "127.0.0.1"}
    trainer = cluster | {"TRAINING_ROLE": "TRAINER", "PADDLE_TRAINER_ID": "0"}
    for process in [
        processes.start("hub", f"{job} shared", server | {"PADDLE_PORT": "6170"}),
        processes.start("hub", f"{job} out", server | {"PADDLE_PORT": "6171"}),
        processes.start("hub", f"{job} shared", trainer),
    ]:
        process.expect_exit(0)
    checkpoints = list(Path("shared/checkpoints").glob("checkpoint-*"))
    assert len(checkpoints) > 3
    for checkpoint in checkpoints:
        sh(f"flotilla inspect {checkpoint}")


@pytest.mark.parametrize("quirk", ["no-flock", "no-folder-rename"])
def test_a_job_trains_and_resumes_on_a_mount_with(mount, quirk):
    mount("out", quirk)
    sh("mkdir out/folder")
    assert succeeds("flock out/file true") == (quirk != "no-flock")
    assert succeeds("mv -T out/folder out/renamed") == (quirk != "no-folder-rename")
    sh(f"{SHORT_JOB} --epochs 2 --server-num 2 --output out")
    assert "resuming from" in sh(f"{SHORT_JOB} --server-num 2 --output out 2>&1")
    expect_bits_of_calm_run(1, SHORT_JOB)


def test_without_flock_a_live_job_keeps_others_out_and_a_dead_one_does_not(mount, processes):
    mount("out", "no-flock")
    mount("elsewhere", "no-flock")
    first = processes.start("hub", f"{JOB} --epochs 1000000 --output out")
    first.wait_for("epoch 2 of")
    second = f"{JOB} --epochs 1000000 --output elsewhere"
    processes.start("hub", second).expect_exit(2, "another job is using")
    first.kill()
    processes.start("hub", second).wait_for("resuming from")


@pytest.mark.parametrize("shape", ["", "--server-num 1"])
def test_a_mount_that_cannot_work_is_refused_before_training(mount, processes, shape):
    mount("out", "no-rename")
    # With no checkpoints, nothing else would try the mount before the model is saved.
    command = JOB.replace("--checkpoint-every 100", "--no-checkpoints")
    job = processes.start("hub", f"{command} {shape} --output out")
    job.expect_exit(2, "cannot rename a file")
    assert "epoch 1 of" not in job.log.read_text()
    assert list(Path("shared").iterdir()) == []
