#!/usr/bin/env bash
# Tunes a suite on N GPUs of a Slurm cluster, and then merges the results into WARPTUNE_SERVER or WARPTUNE_DB.
# usage: submit.sh N SUITE FOLDER [FLAGS FOR TUNE...], where every node sees SUITE and FOLDER.
set -euo pipefail
here=$(dirname "${BASH_SOURCE[0]}")

array=$(sbatch --parsable --array="1-$1" "$here/shard.sh" "${@:2}")
sbatch --dependency="afterany:${array%%;*}" --wrap="warptune db merge $(printf %q "$3")/shard-*.db"
