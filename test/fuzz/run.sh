#!/usr/bin/env bash
# Builds the fuzzer, and runs it on each target in turn. What it learns and finds stays in build/fuzz/.
# usage: test/fuzz/run.sh [SECONDS [TARGET...]]
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../.."
seconds=${1:-60}
targets=("${@:2}")
((${#targets[@]})) || mapfile -t targets < <(ls test/fuzz/corpus)
build=build/fuzz
failed=()

deploy/setup.sh --tests --fuzz
cmake --preset fuzz --log-level=WARNING
cmake --build --preset fuzz

mkdir -p "$build"/{findings,logs}
for target in "${targets[@]}"; do
  mkdir -p "$build/corpus/$target"
  log=$build/logs/$target.log
  if WARPTUNE_FUZZ=$target "$build/bin/fuzzer" -max_total_time="$seconds" -timeout=20 -max_len=4096 \
    -artifact_prefix="$build/findings/$target-" "$build/corpus/$target" "test/fuzz/corpus/$target" &>"$log"; then
    echo "$target: $(tail -n 1 "$log")"
  else
    echo "$target: FAILED, see $log"
    failed+=("$target")
  fi
done

if ((${#failed[@]})); then
  echo "fuzz: failed: ${failed[*]}" >&2
  exit 1
fi
