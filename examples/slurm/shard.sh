#!/usr/bin/env bash
# One task of an array job: it tunes its share of a suite on its GPU, and leaves a database in FOLDER.
# usage: sbatch --array=1-N shard.sh SUITE FOLDER [FLAGS FOR TUNE...]
#SBATCH --gpus=1
#SBATCH --cpus-per-task=16
#SBATCH --requeue
set -euo pipefail
suite=$1 folder=$2

scratch=$(mktemp -d) # The node's own disk is quicker than a shared one.
trap 'rm -rf "$scratch"' EXIT
unset WARPTUNE_SERVER
export WARPTUNE_DB=$scratch/results.db

status=0 # One problem that fails must not cost the others.
warptune tune -f "$suite" --shard "$SLURM_ARRAY_TASK_ID/$SLURM_ARRAY_TASK_COUNT" "${@:3}" || status=$?
[[ ! -e $WARPTUNE_DB ]] || warptune db backup "$folder/shard-$SLURM_ARRAY_TASK_ID.db"
exit "$status"
