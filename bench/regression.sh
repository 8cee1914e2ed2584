#!/usr/bin/env bash
# On a GPU, shows that `warptune compare` raises no false alarm, and catches a kernel that is 10% slower.
# It needs `warptune` on PATH. The databases are left in DIR, which must be new or empty.
set -euo pipefail
here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)

if (($# > 1)) || [[ -d ${1:-} && $(ls -A "$1") ]]; then
  echo "usage: bench/regression.sh [DIR], where DIR is new or empty" >&2
  exit 2
fi
work=${1:-$(mktemp -d)}
mkdir -p "$work"
unset WARPTUNE_SERVER
failed=()

# expect STATUS CLAIM A B LIMIT
expect() {
  local status=0
  printf '\n== %s\n' "$2"
  warptune compare "$work/$3.db" "$work/$4.db" --fail-on-regression "$5" | tee "$work/$3-$4.txt" || status=$?
  ((status == $1)) || failed+=("$2")
}

# tune_rounds NAME ROUNDS: a kernel whose time is proportional to ROUNDS.
tune_rounds() {
  cat >"$work/rounds.cu" <<EOF
__global__ void rounds(float* y, const float* x) {
  const int i = blockIdx.x * BLOCK + threadIdx.x;
  float value = x[i];
#pragma unroll 20
  for (int round = 0; round < $2; ++round) value = value * 0.999f + 0.5f;
  y[i] = value;
}
EOF
  cat >"$work/rounds.toml" <<'EOF'
source = "rounds.cu"
kernel = "rounds"
sizes = ["n"]
grid = "ceil_div(n, BLOCK)"
block = "BLOCK"
arguments = [
  { name = "y", type = "f32", shape = "n", access = "out" },
  { name = "x", type = "f32", shape = "n" },
]

[parameters]
BLOCK = [128, 256]
EOF
  warptune tune "$work/rounds.toml" n=1048576 --db "$work/$1.db" >"$work/$1.log"
}

for run in first second; do
  warptune tune -f "$here/suites/gemm_core.txt" --db "$work/$run.db" >"$work/$run.log"
done
tune_rounds plain 4000
tune_rounds again 4000
tune_rounds longer 4400

expect 0 "The second run of gemm_core is nowhere slower than the first" first second 0%
expect 0 "Nor is the first slower than the second" second first 0%
expect 0 "An unchanged kernel is not slower" plain again 0%
expect 1 "A kernel that does 10% more work is slower" plain longer 3%

echo
if ((${#failed[@]})); then
  printf 'regression: untrue: %s\n' "${failed[@]}" >&2
  exit 1
fi
echo "regression: all four hold"
