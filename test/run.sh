#!/usr/bin/env bash
# Installs what is missing, builds, and runs every test. Those that need a GPU say so and skip when there is none.
# usage: test/run.sh [test|ci|debug], which names a preset.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

preset=${1:-test}
case $preset in
  test | ci) export WARPTUNE_BUILD=$PWD/build ;;
  debug) export WARPTUNE_BUILD=$PWD/build/debug ;;
  *)
    echo "usage: test/run.sh [test|ci|debug]" >&2
    exit 2
    ;;
esac

deploy/setup.sh --tests
cmake --preset "$preset" --log-level=WARNING
cmake --build --preset "$preset" --parallel "$(nproc)"
ctest --preset "$preset"
PYTHONPATH=$PWD/client/python .deps/venv/bin/python -m pytest
