#!/usr/bin/env bash
# Starts a Headrace node on every machine of an allocation, runs a command, and stops the nodes.
# The command gets `--nodes LIST` as its last arguments:
#
#   sbatch --nodes 4 --cpus-per-task 32 job.sbatch DATA_ROOT headrace run train.yaml --set data=DATA
#
# With --exclusive in place of --cpus-per-task, each node takes all cores of its machine.
# `headrace` must be on the PATH, and the home folder shared, since it holds the cluster key.
#SBATCH --job-name=headrace
#SBATCH --ntasks-per-node=1
set -euo pipefail

data_root=${1:?usage: sbatch job.sbatch DATA_ROOT COMMAND...}
shift
# Two jobs may share a machine.
port=$((20000 + SLURM_JOB_ID % 10000))
nodes=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | sed "s/$/:$port/" | paste -sd,)

# The cache goes on the machine's own disk if the cluster offers one, and else into the home folder.
export HEADRACE_CACHE_DIR=${HEADRACE_CACHE_DIR:-${SLURM_TMPDIR:+$SLURM_TMPDIR/headrace}}
cores=--whole
[[ -z ${SLURM_CPUS_PER_TASK:-} ]] || cores=--cpus-per-task=$SLURM_CPUS_PER_TASK

# The job outlives the loss of a node, so Slurm must not end the others.
srun --overlap --no-kill --kill-on-bad-exit=0 --wait=0 "$cores" \
  --ntasks="$SLURM_JOB_NUM_NODES" --ntasks-per-node=1 \
  headrace node --listen "0.0.0.0:$port" --data-root "$data_root" &
trap 'kill %1 2>/dev/null || true' EXIT

"$@" --nodes "$nodes"
