#!/usr/bin/env bash
# Runs a job under Open MPI's mpirun, and restarts it from its last checkpoint if it loses a
# process. Even ranks are servers, and odd ranks are trainers.
#
#   train.sh -np 4 --host a:2,b:2 -- flotilla train --role-maker mpi --data ... --output out
set -euo pipefail

options=(--bind-to none)
while (($# > 0)) && [[ $1 != -- ]]; do
  options+=("$1")
  shift
done
if (($# < 2)); then
  echo "Usage: train.sh [MPIRUN OPTIONS] -- COMMAND [ARGUMENTS]" >&2
  exit 2
fi
shift

if [[ -z ${PADDLE_MASTER:-} ]]; then
  # Ask rank 0 for its host, which is loopback if all ranks share one machine. The answer has a
  # marker, because options such as --tag-output put more text on its line.
  # shellcheck disable=SC2016  # Rank 0's shell expands these variables.
  first_host=$(mpirun "${options[@]}" sh -c '[ "$OMPI_COMM_WORLD_RANK" = 0 ] || exit 0
    [ "$OMPI_COMM_WORLD_LOCAL_SIZE" = "$OMPI_COMM_WORLD_SIZE" ] && host=127.0.0.1 || host=$(hostname)
    echo "first-host=$host"' </dev/null | sed -nE 's/.*first-host=([[:alnum:]._-]+).*/\1/p')
  export PADDLE_MASTER=$first_host:${FLOTILLA_MASTER_PORT:-$((20000 + RANDOM % 10000))}
fi
export FLOTILLA_JOB_TOKEN=${FLOTILLA_JOB_TOKEN:-$(od -An -N16 -tx1 /dev/urandom | tr -d ' ')}
export FLOTILLA_RESTARTS=0
# A rank on this machine makes the file at each checkpoint, which renews the restarts.
progress=$(mktemp -d)
trap 'rm -r "$progress"' EXIT
export FLOTILLA_PROGRESS_FILE=$progress/saved
# Pass the variables to the ranks by name, so that no secret appears on a command line.
for name in "${!FLOTILLA_@}" "${!PADDLE_@}" "${!CPU_NUM@}"; do options+=(-x "$name"); done

fruitless_restarts=0
is_stopping=false
trap 'is_stopping=true; kill %% 2>/dev/null || true' TERM INT
while true; do
  mpirun "${options[@]}" "$@" </dev/null &
  code=0
  wait $! || code=$?
  if $is_stopping; then
    wait
    exit 75
  fi
  # Restart only if a rank lost a peer (75), or was ended by SIGILL, SIGBUS, SIGFPE, SIGKILL,
  # SIGSEGV or SIGTERM.
  [[ $code =~ ^(75|132|135|136|137|139|143)$ ]] || exit "$code"
  if rm "$FLOTILLA_PROGRESS_FILE" 2>/dev/null; then fruitless_restarts=0; fi
  ((++FLOTILLA_RESTARTS, ++fruitless_restarts <= ${PADDLE_MAX_RESTART:-3})) || exit "$code"
  echo "Restarting the job ($fruitless_restarts of ${PADDLE_MAX_RESTART:-3})." >&2
done
