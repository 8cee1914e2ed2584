#!/usr/bin/env bash
# Runs every formatter and linter, and names those that object. clang-tidy needs the build that test/run.sh leaves.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
build=${WARPTUNE_BUILD:-build}
failed=()

check() {
  local name=$1
  shift
  echo "lint: $name"
  "$@" || failed+=("$name")
}

# shellcheck disable=SC2317,SC2329  # It is called through check.
on_files() {
  local patterns
  read -ra patterns <<<"$1"
  shift
  git ls-files -z --cached --others --exclude-standard -- "${patterns[@]}" | xargs -0 "$@"
}

deploy/setup.sh --tests --lint
check clang-format on_files '*.cc *.h *.cuh *.proto' clang-format-19 --dry-run --Werror
check shellcheck on_files '*.sh .ci/run' shellcheck
check 'ruff format' .deps/venv/bin/ruff format --diff --quiet
check ruff .deps/venv/bin/ruff check --quiet
check mypy .deps/venv/bin/mypy
# A unity build's translation units hold all the sources, and parse the heavy headers once a target.
# Deprecations are left to the build: clang sees false ones inside GCC 12's own headers.
check clang-tidy run-clang-tidy-19 -p "$build" -quiet -j "$(nproc)" -config-file .clang-tidy \
  -extra-arg=-Wno-unknown-warning-option -extra-arg=-Wno-deprecated-declarations '^(?!.*\.pb\.cc$)'

if ((${#failed[@]})); then
  echo "lint: failed: ${failed[*]}" >&2
  exit 1
fi
