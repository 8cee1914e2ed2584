#!/usr/bin/env bash
# Installs what is missing of all that warptune is built from, and says so. docs/install.md has the list.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
venv=$root/.deps/venv
cuda=$root/.deps/cuda
cudnn=$root/.deps/cudnn

packages=(g++ cmake ninja-build pkgconf libgrpc++-dev libprotobuf-dev protobuf-compiler protobuf-compiler-grpc
  libsqlite3-dev libssl-dev libspdlog-dev libfmt-dev libcli11-dev nlohmann-json3-dev libtomlplusplus-dev libeigen3-dev zlib1g-dev
  libcpp-httplib-dev prometheus-cpp-dev libjs-chart.js libabsl-dev libcsv-dev libxxhash-dev rapidjson-dev)
python_tools=()
cuda_wheels=()
cudnn_wheels=()
oldest_cuda=
for_pip=

for argument in "$@"; do
  case $argument in
    --bundle) packages+=(patchelf) ;;
    --deb) packages+=(dpkg-dev file) ;;
    --for-pip) for_pip=yes ;; # pip's builds change nothing outside their own folder, and run nothing on a GPU.
    --tests)
      packages+=(libgtest-dev libgmock-dev librapidcheck-dev patchelf iproute2 zsh fish dpkg-dev file git)
      # Ubuntu has Chromium only as a snap. The dashboard's tests take any Chromium or Chrome, or skip.
      if grep -qsx ID=debian /etc/os-release; then packages+=(chromium); fi
      python_tools+=(pytest==9.2.0 numpy==2.3.5 ray==2.61.0 torch==2.11.0 transformers==5.17.0)
      python_tools+=(hatchling==1.33.0 dockerfile==3.4.0 kubernetes_validate==1.37.0)
      oldest_cuda=$root/.deps/cuda-12.4
      ;;
    --fuzz) packages+=(clang-19 libclang-rt-19-dev) ;;
    --lint)
      packages+=(clang-format-19 clang-tidy-19 shellcheck git)
      python_tools+=(ruff==0.17.5 mypy==2.4.1)
      ;;
    *)
      echo "usage: deploy/setup.sh [--tests] [--lint] [--fuzz] [--bundle] [--deb] [--for-pip]" >&2
      exit 2
      ;;
  esac
done

say() { echo "setup: $*"; }

die() {
  say "$*" >&2
  exit 1
}

# The major releases of CUDA that this host can run, as a pattern.
usable='1[23]'
driver=$(nvidia-smi --query-gpu=driver_version --format=csv,noheader 2>/dev/null || true)
if [[ $driver =~ ^([0-9]+)\. ]] && ((BASH_REMATCH[1] < 580)); then usable=12; fi

# holds_library ROOT NAME: whether that CUDA installation has a usable libNAME.
holds_library() {
  local file
  for file in "$1"/{lib,lib64,targets/*/lib}/lib"$2".so.1[23]; do
    [[ -e $file && $file =~ $usable$ ]] && return
  done
  return 1
}

# Prints the first installation that will do, in the order in which CMake looks.
find_cuda() {
  local folder version
  for folder in "$cuda" ${CUDA_HOME:+"$CUDA_HOME"} /usr/local/cuda; do
    [[ -f $folder/include/nvrtc.h && -f $folder/include/cuda.h ]] || continue
    version=$(sed -n 's/^#define CUDA_VERSION \([0-9]*\).*/\1/p' "$folder/include/cuda.h")
    if ((version >= 12040)) && holds_library "$folder" nvrtc; then
      echo "$folder"
      return
    fi
  done
}

loader_knows() { [[ $(PATH=$PATH:/sbin ldconfig -p) =~ $1 ]]; }

has_driver() { [[ -e /proc/driver/nvidia/version || -e /dev/nvidiactl || -e /usr/lib/wsl/lib/libcuda.so.1 ]]; }

choose_cuda_wheels() {
  local found nvrtc=(nvidia-cuda-nvrtc==13.0.88 nvidia-cuda-runtime==13.0.96) cublas=nvidia-cublas==13.1.0.3
  if [[ $usable == 12 ]]; then
    nvrtc=(nvidia-cuda-nvrtc-cu12==12.9.86 nvidia-cuda-runtime-cu12==12.9.79) cublas=nvidia-cublas-cu12==12.9.1.4
  fi
  found=$(find_cuda)
  if [[ ! $for_pip ]] && has_driver && ! holds_library "${found:-$cuda}" cublasLt &&
    ! loader_knows "libcublasLt\.so\.$usable"; then
    cuda_wheels+=("$cublas")
    # The programs look in the CUDA that they were built with, so that must be the one with cuBLASLt.
    [[ $found == "$cuda" ]] || found=
  fi
  [[ $found ]] || cuda_wheels+=("${nvrtc[@]}")
  # The build needs cuDNN's headers, of 9.15 or later, and the crt/ folder that they include. These are the smallest
  # wheels that have them, and they suit CUDA 12 too.
  if ! grep -qs CUDNN_BEHAVIOR_NOTE_CUBLASLT_DEPENDENCY {"$cudnn","${found:-$cuda}"}/include/cudnn_graph.h; then
    cudnn_wheels=(nvidia-cudnn-jit-cu13==9.19.0.56 nvidia-cuda-crt==13.0.88)
  fi
}

install_packages() {
  if ! command -v apt-get >/dev/null; then
    say "this system has no apt; going on as if it had its own forms of: ${packages[*]}"
    return
  fi
  local package installed missing=() as_root=()
  installed=$(dpkg-query -W -f '${db:Status-Status}=${Package} ' "${packages[@]}" 2>/dev/null || true)
  for package in "${packages[@]}"; do
    [[ " $installed" == *" installed=$package "* ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0

  [[ ! $for_pip ]] || die "warptune cannot be built yet; as root, run: apt-get install ${missing[*]}"
  if ((EUID != 0)); then
    command -v sudo >/dev/null || die "there is no sudo; as root, run: apt-get install ${missing[*]}"
    as_root=(sudo)
  fi
  say "installing with apt: ${missing[*]}"
  local apt=("${as_root[@]}" env DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1
    apt-get -qq -o DPkg::Lock::Timeout=300)
  "${apt[@]}" update || say "apt could not update all of its lists; trying with those that it has"
  "${apt[@]}" install -y --no-install-recommends "${missing[@]}" >/dev/null ||
    die "apt failed; to see why, run: ${as_root[*]} apt-get install ${missing[*]}"
}

pip_install() {
  if ! "$venv/bin/python" -c 'import pip' 2>/dev/null; then
    # The system's Python is the one that python3-venv completes.
    "$(PATH=/usr/bin:$PATH command -v python3)" -m venv --clear "$venv"
  fi
  "$venv/bin/python" -m pip install --quiet --disable-pip-version-check "$@"
}

# install_cuda FOLDER WHEELS...: lays NVIDIA's wheels out as one installation.
install_cuda() {
  local folder=$1 unpacked=$root/.deps/unpacked part
  shift
  say "installing NVIDIA's wheels into ${folder#"$root"/}: $*"
  rm -rf "$unpacked"
  pip_install --no-deps --only-binary :all: --target "$unpacked" "$@"
  mkdir -p "$folder"
  for part in "$unpacked"/nvidia/*/{include,lib}; do cp -alf "$part" "$folder"; done
  rm -rf "$unpacked"
}

install_python_tools() {
  local tool missing=()
  for tool in "${python_tools[@]}"; do
    compgen -G "$venv/lib/python3*/site-packages/${tool/==/-}.dist-info" >/dev/null || missing+=("$tool")
  done
  ((${#missing[@]})) || return 0
  say "installing with pip into .deps/venv: ${missing[*]}"
  pip_install "${missing[@]}"
}

choose_cuda_wheels
if ((${#cuda_wheels[@]} + ${#cudnn_wheels[@]} + ${#python_tools[@]})); then packages+=(python3 python3-venv); fi
install_packages
if ((${#cuda_wheels[@]})); then install_cuda "$cuda" "${cuda_wheels[@]}"; fi
if ((${#cudnn_wheels[@]})); then
  install_cuda "$cudnn" "${cudnn_wheels[@]}"
  rm -r "${cudnn:?}/lib" # This cuDNN lacks the precompiled engines, so only its headers are used.
fi
if [[ $oldest_cuda && ! -f $oldest_cuda/lib/libnvrtc.so.12 ]]; then
  install_cuda "$oldest_cuda" nvidia-cuda-{nvrtc,runtime}-cu12==12.4.127
fi
install_python_tools
