"""Tests jobs under a real mpirun, with and without the script that the packages ship."""

import shlex
from pathlib import Path

import pytest
from support import JOB, expect_bits_of_calm_run, on_host, restarts, sh


@pytest.fixture
def script(installation):
    return f"{installation}/share/flotilla/mpi/train.sh --allow-run-as-root --oversubscribe"


def test_plain_mpirun_on_one_host_needs_no_settings(processes):
    job = f"{JOB} --epochs 1"
    mpirun = "mpirun --allow-run-as-root --oversubscribe -np 4"
    processes.start("hub", f"{mpirun} {job} --role-maker mpi --output out").expect_exit(0)
    expect_bits_of_calm_run(2, job)


def test_a_job_on_two_hosts_survives_a_killed_rank(processes, script, folder):
    # This agent stands in for ssh. Like ssh, it passes on no environment variables.
    agent = folder / "agent"
    enter = shlex.join(on_host("HOST")).replace("HOST", '"$host"')
    agent.write_text(
        f'#!/bin/sh\nhost=$1; shift\nexec env -i PATH="$PATH" HOME=/run {enter} sh -c "$*"\n'
    )
    agent.chmod(0o755)
    rank = folder / "rank"
    rank.write_text('#!/bin/sh\necho $$ >pid-$OMPI_COMM_WORLD_RANK\nexec "$@"\n')
    rank.chmod(0o755)
    hosts = f"--mca plm_rsh_agent {agent} --mca plm_rsh_no_tree_spawn 1 -np 4 --host a:2,b:2"
    job = processes.start("hub", f"{script} {hosts} -- {rank} {JOB} --role-maker mpi --output out")
    job.wait_for("epoch 4 of")
    sh(f"kill -9 {Path('pid-2').read_text()}")
    job.expect_exit(0, "Restarting the job (1 of 3)")
    assert restarts() == 1
    expect_bits_of_calm_run(trainers=2)


def test_options_that_change_mpiruns_output_do_no_harm(processes, script):
    job = f"{script} --tag-output -np 2 -- {JOB} --epochs 1 --role-maker mpi --output out"
    processes.start("hub", job).expect_exit(0, "[1,1]<stderr>")


def test_a_wrong_job_is_not_restarted(processes, script):
    job = processes.start("hub", f"{script} -np 3 -- {JOB} --role-maker mpi --output out")
    job.expect_exit(2, "it must be an even number")
    assert "Restarting" not in job.log.read_text()
