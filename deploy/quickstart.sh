#!/usr/bin/env bash
# Installs what is missing, builds, tunes a few shapes and looks one up. With no GPU it replays a recorded search.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

if (($#)); then
  echo "usage: deploy/quickstart.sh" >&2
  exit 2
fi

problems=(
  "gemm m=16 n=4096 k=4096 dtype=bf16 b=col"
  "gemm m=512 n=6144 k=4096 dtype=bf16 b=col"
  "gemm m=4096 n=4096 k=4096 dtype=bf16 b=col"
)

step() { printf '\n== %s\n' "$*"; }

# A path as it must be typed in the caller's folder.
as_typed() { printf %q "$(realpath --no-symlinks --relative-base="$PWD" "$1")"; }

step "Building"
"$root/deploy/setup.sh"
cmake -S "$root" --preset default --log-level=WARNING >/dev/null
cmake --build "$root/build" --parallel "$(nproc)" --target programs
warptune=$root/build/bin/warptune

# Each command finds the server that owns the database, or starts one, and talks to it over gRPC.
devices=$("$warptune" devices --json)
replay=()
if grep -Eq '"gpu_count": *[1-9]' <<<"$devices"; then
  step "Tuning ${#problems[@]} shapes on the GPU"
else
  recorded=$(sed -En '/"recorded": *true/s/.*"name": *"([^"]+)".*/\1/p' <<<"$devices")
  if [[ ! $recorded ]]; then
    echo "quickstart: there is no GPU, and this build holds no recording; see docs/install.md" >&2
    exit 1
  fi
  replay=(--replay "${recorded%%$'\n'*}")
  step "No GPU was found: replaying searches of ${#problems[@]} shapes that were recorded on an ${replay[1]}"
fi
printf '%s\n' "${problems[@]}" | "$warptune" tune -f - "${replay[@]}"

step "Looking one up"
"$warptune" best "${problems[0]}" "${replay[@]}"

step "Next"
program=$(as_typed "$warptune")
flags=${replay[*]:+ ${replay[*]}}
cat <<EOF
  $program results$flags
  $program space ${problems[0]}$flags
  $program best gemm m=48 n=5120 k=2048 dtype=f16 b=col
  $program tune -f $(as_typed "$root/bench/suites/gemm_core.txt")$flags
  $(as_typed "$root/test/run.sh")
EOF

step "To browse the results, run this and open http://127.0.0.1:7472/"
echo "  $program serve$flags"
