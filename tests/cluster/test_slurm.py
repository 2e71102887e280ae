"""Tests the batch script that the packages ship, under a real Slurm with two nodes."""

import os
import re
import signal

import pytest
from support import (
    JOB,
    expect_bits_of_calm_run,
    member_id,
    restarts,
    sh,
    text_of,
    wait_for_text,
    wait_until,
)

CONFIGURATION = """
ClusterName=test
SlurmctldHost=hub
AuthType=auth/none
CredType=cred/none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SlurmUser=root
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1,bf_interval=1
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool-%n
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd-%n.pid
NodeName=a,b CPUs=4
PartitionName=ordinary Nodes=ALL Default=YES PriorityTier=1
PartitionName=urgent Nodes=ALL PriorityTier=2
PartitionName=hidden Nodes=ALL Hidden=YES
"""


@pytest.fixture
def submit(folder, processes, installation, monkeypatch):
    """Starts Slurm, and yields a function that submits the script and returns the job's id."""
    (folder / "slurm.conf").write_text(CONFIGURATION.format(folder=folder))
    # Unlike version 2, this plugin touches no control group unless another plugin asks it to.
    (folder / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
    sh("mkdir spool-a spool-b state")
    monkeypatch.setenv("SLURM_CONF", str(folder / "slurm.conf"))
    daemons = [processes.start("hub", "slurmctld -D")]
    daemons += [processes.start(node, "slurmd -D") for node in "ab"]

    def are_idle():
        for daemon in daemons:
            assert daemon.child.poll() is None, text_of(daemon.log)
        return set(sh("sinfo -h -o %T || true").split()) == {"idle"}

    wait_until("idle nodes", are_idle)
    script = installation / "share/flotilla/slurm/train.sbatch"
    yield lambda options, command: sh(f"sbatch --parsable {options} {script} {command}").strip()
    sh("scancel --user root")
    wait_until("an empty queue", lambda: not sh("squeue -h"))


def field(job, name):
    """Returns one field of what scontrol shows about a job."""
    return sh(f"scontrol --oneliner show job {job}").split(f" {name}=")[1].split()[0]


def wait_for_end(job):
    wait_until(
        "the job's end", lambda: field(job, "JobState") in {"COMPLETED", "FAILED", "CANCELLED"}
    )
    return field(job, "JobState")


@pytest.mark.parametrize(
    "interruption",
    [
        "scontrol requeue {job}",
        "sbatch --partition urgent --nodes 2 --exclusive --wrap true",
        "scancel --signal TERM {job}",  # Slurm sends this signal before the time limit.
    ],
    ids=["requeued", "pre-empted", "out-of-time"],
)
def test_an_interrupted_job_resumes_and_ends_with_the_same_bits(submit, interruption):
    job = submit(
        "--nodes 2",
        f"{JOB} --log-level debug --checkpoint-every 0 --failover-after 600 --output out",
    )
    wait_for_text(f"slurm-{job}.out", "epoch 2 of")
    # One trainer is paused, so that the job cannot end before Slurm has interrupted it.
    paused_pid = member_id(f"slurm-{job}.out", "trainer 1")
    os.kill(paused_pid, signal.SIGSTOP)
    sh(interruption.format(job=job))
    wait_for_text("out/log/serverlog.0", "asked to stop")
    os.kill(paused_pid, signal.SIGCONT)
    wait_until("the requeue", lambda: field(job, "JobState") == "PENDING")
    assert "and saved step" in text_of("out/log/workerlog.0")
    # Slurm would delay the requeued job by two minutes. The delay cannot be zero, because the nodes
    # refuse a job that restarts within the same second.
    sh(f"scontrol update job {job} StartTime=now+3")
    assert wait_for_end(job) == "COMPLETED"
    assert (field(job, "Restarts"), restarts()) == ("1", 1)
    assert text_of(f"slurm-{job}.out").count("epoch 1 of") == 1
    expect_bits_of_calm_run(2)


def test_a_job_whose_launcher_is_killed_is_requeued(submit, monkeypatch):
    # The run has saved a checkpoint, so the limit does not apply to it.
    monkeypatch.setenv("FLOTILLA_MAX_REQUEUES", "0")
    job = submit("--nodes 1", f"{JOB} --epochs 1000000 --log-level debug --output out")
    wait_for_text(f"slurm-{job}.out", "epoch 3 of")
    status = text_of(f"/proc/{member_id(f'slurm-{job}.out', 'trainer 0')}/status")
    os.kill(int(status.split("PPid:")[1].split()[0]), signal.SIGKILL)
    wait_until("the job's next state", lambda: field(job, "JobState") in {"PENDING", "FAILED"})
    assert field(job, "Restarts") == "1"


def test_lost_processes_are_replaced_and_another_job_adds_trainers(submit, monkeypatch):
    monkeypatch.setenv("FLOTILLA_JOB_TOKEN", "secret")
    command = (
        f"{JOB} --epochs 80 --slices 4 --replicas 2 --job-id one --log-level debug --output out"
    )
    job = submit("--nodes 2", command)
    log = f"slurm-{job}.out"

    # Two losses at once would leave no quorum, so each waits until server 1 sees a whole job.
    def wait_for_events(pattern, count):
        survivor = "out/log/serverlog.1"
        wait_until(pattern, lambda: len(re.findall(pattern, text_of(survivor))) == count)

    def kill(name):
        os.kill(member_id(log, name), signal.SIGKILL)
        wait_for_text(log, f"{name} was ended by a signal (Killed), and is replaced")

    wait_for_events("has a copy", 2)
    wait_for_events("trainer . .* has joined", 2)
    kill("trainer 1")
    wait_for_events("trainer . .* has joined", 3)
    kill("server 0")
    wait_for_events("has a copy", 4)
    # The servers are paused, so that the job cannot end before Slurm has started the other.
    server_ids = [member_id(log, f"server {index}") for index in range(2)]
    for pid in server_ids:
        os.kill(pid, signal.SIGSTOP)
    servers = text_of(log).split("flotilla status --servers ")[1].split()[0]
    helpers = submit("--nodes 2 --no-requeue", f"{command} --servers {servers} --join 2")
    for rank in (2, 3):
        wait_for_text(f"out/log/workerlog.{rank}", "is connecting")
    for pid in server_ids:
        os.kill(pid, signal.SIGCONT)
    assert (wait_for_end(helpers), wait_for_end(job)) == ("COMPLETED", "COMPLETED")
    assert all(re.search(f"trainer {rank} .* takes over", text_of(log)) for rank in (2, 3))
    assert (field(job, "Restarts"), restarts()) == ("0", 0)
    expect_bits_of_calm_run(4, f"{JOB} --epochs 80")


def test_a_heterogeneous_job_uses_all_its_parts(submit, network):
    parts = "--nodelist a --cpus-per-task 2 : --nodelist b --cpus-per-task 3"
    job = submit(parts, f"{JOB} --epochs 1 --output out")
    assert wait_for_end(job) == "COMPLETED"
    # Two launchers on the first part's node would give the same model.
    assert "server 0 at a:" in text_of("out/log/serverlog.0")
    assert f"server 1 at {network.address('b')}:" in text_of("out/log/serverlog.1")
    expect_bits_of_calm_run(2, f"{JOB} --epochs 1")


def test_a_job_may_run_in_a_hidden_partition(submit):
    sh("scontrol update PartitionName=ordinary Hidden=YES")
    sh("scontrol update PartitionName=urgent Hidden=YES")
    job = submit("--nodes 2 --partition hidden --uid nobody", f"{JOB} --epochs 1 --output out")
    assert wait_for_end(job) == "COMPLETED"
    expect_bits_of_calm_run(2, f"{JOB} --epochs 1")


def test_a_job_that_is_cancelled_or_wrong_is_not_requeued(submit):
    cancelled = submit("--nodes 2", f"{JOB} --epochs 1000000 --output out")
    wait_for_text(f"slurm-{cancelled}.out", "epoch 2 of")
    sh(f"scancel {cancelled}")
    assert wait_for_end(cancelled) == "CANCELLED"
    wrong = submit("--nodes 2", f"{JOB} --data absent --output other")
    assert wait_for_end(wrong) == "FAILED"
    assert "absent" in text_of(f"slurm-{wrong}.out")
    assert [field(job, "Restarts") for job in (cancelled, wrong)] == ["0", "0"]


def test_sruns_tasks_take_their_roles_from_their_ranks(submit):
    job = f"{JOB} --epochs 1"
    sh(f"FLOTILLA_JOB_TOKEN=secret srun --nodes 2 --ntasks 4 {job} --role-maker mpi --output out")
    expect_bits_of_calm_run(2, job)
