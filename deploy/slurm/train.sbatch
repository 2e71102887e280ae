#!/usr/bin/env bash
# Runs one launcher on each node, and resumes from the last checkpoint after pre-emption or the time
# limit. Options on sbatch's command line override those below.
#
#   sbatch --nodes 4 --time 60 train.sbatch flotilla train --data ... --output out
#   sbatch --nodes 4 --time 60 train.sbatch flotilla launch --worker-num 2 -- ./my_program
#
#SBATCH --job-name=flotilla
#SBATCH --cpus-per-task=2
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --signal=TERM@90
set -euo pipefail

if (($# == 0)); then
  echo "Usage: sbatch [OPTIONS] train.sbatch COMMAND [ARGUMENTS]" >&2
  exit 2
fi

# A requeued job may be on other nodes, so the master's address is worked out at each start.
first_node=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | sed -n 1p)
address=$(sinfo --all --noheader --Node --nodes "$first_node" --Format NodeAddr:255 | awk 'NR == 1 { print $1 }')
[[ $address != *:* ]] || address=[$address]
export PADDLE_MASTER=$address:${FLOTILLA_MASTER_PORT:-$((20000 + SLURM_JOB_ID % 10000))}
export PADDLE_JOB_ID=slurm-$SLURM_JOB_ID
export FLOTILLA_JOB_TOKEN=${FLOTILLA_JOB_TOKEN:-$(od -An -N16 -tx1 /dev/urandom | tr -d ' ')}

# The launcher on this node makes the file when the job has saved a checkpoint.
progress=$(mktemp -d)
trap 'rm -r "$progress"' EXIT
export FLOTILLA_PROGRESS_FILE=$progress/saved

# One step spans all parts of a heterogeneous job. By default srun would use only the first.
options=(--export=ALL --kill-on-bad-exit=0 --wait=0)
step=("${options[@]}" --cpus-per-task="${SLURM_CPUS_PER_TASK:-1}" "$@")
if ((${SLURM_HET_SIZE:-1} > 1)); then
  step=()
  for ((part = 0; part < SLURM_HET_SIZE; ++part)); do
    cpus=SLURM_CPUS_PER_TASK_HET_GROUP_$part
    ((part == 0)) || step+=(:)
    step+=("${options[@]}" --het-group="$part" --cpus-per-task="${!cpus:-1}" "$@")
  done
fi

# The shell must outlast a SIGTERM, or the tasks would be killed during their last checkpoint.
trap : TERM
code=0
srun "${step[@]}" || code=$?

# Requeue a job that was interrupted (75), or whose launcher was killed (137 and 143), but only if
# Slurm still lists it as running. Slurm itself requeues a job that it pre-empts, and a cancelled job
# must stay cancelled. The limit is for a job that is getting nowhere.
if [[ $code =~ ^(75|137|143)$ ]] &&
  [[ -e $FLOTILLA_PROGRESS_FILE || ${SLURM_RESTART_COUNT:-0} -lt ${FLOTILLA_MAX_REQUEUES:-20} ]] &&
  [[ $(squeue --all --noheader --jobs "$SLURM_JOB_ID" --format %T | sort -u) == RUNNING ]]; then
  echo "The job was interrupted, and is requeued." >&2
  scontrol requeue "$SLURM_JOB_ID"
fi
exit "$code"
