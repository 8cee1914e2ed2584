#!/usr/bin/env bash
# Installs what is missing, builds, and runs every test. Those that need a GPU say so and skip when there is none.
# usage: test/run.sh [test|ci|debug|asan|tsan], which names a preset. The sanitizers run the C++ tests alone.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

preset=${1:-test}
case $preset in
  test | ci) export WARPTUNE_BUILD=$PWD/build ;;
  debug | asan | tsan) export WARPTUNE_BUILD=$PWD/build/$preset ;;
  *)
    echo "usage: test/run.sh [test|ci|debug|asan|tsan]" >&2
    exit 2
    ;;
esac

deploy/setup.sh --tests
cmake --preset "$preset" --log-level=WARNING
cmake --build --preset "$preset" --parallel "$(nproc)"
ctest --preset "$preset"
[[ $preset != ?san ]] || exit 0
PYTHONPATH=$PWD/client/python .deps/venv/bin/python -m pytest
