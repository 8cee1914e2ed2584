#!/usr/bin/env bash
# Makes or updates a relocatable copy of warptune, for hosts that have nothing installed but CUDA.
# WARPTUNE_BUILD names a build folder that is configured already; without it, this sets up and configures build/.
set -euo pipefail
shopt -s nullglob inherit_errexit
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

usage() {
  echo "usage: deploy/bundle.sh DIR [--tests]" >&2
  exit 2
}

die() {
  echo "bundle: $*" >&2
  exit 1
}

bundle=
tests=
for argument in "$@"; do
  case $argument in
    --tests) tests=yes ;;
    -*) usage ;;
    *)
      [[ ! $bundle ]] || usage
      bundle=$argument
      ;;
  esac
done
[[ $bundle ]] || usage

build=${WARPTUNE_BUILD:-$root/build}
manifest=$bundle/.manifest
contents=("$bundle"/*)
if [[ ! -f $manifest ]] && ((${#contents[@]})); then
  die "$bundle holds files and is not a bundle; name a new or empty folder"
fi

# The host's own copies are used of glibc, and of GCC's runtime: a process must have just one of each, CUDA and PyTorch
# need the host's, and a host whose glibc is new enough has a libstdc++ that is new enough.
host_libraries='^(ld-linux.*|lib(c|m|dl|rt|pthread|resolv|util|stdc\+\+|gcc_s)\.so.*)$'

declare -A source_of   # By path in the bundle, the ELF file that it is made from.
declare -A new_name_of # By the name that a library is needed by, its name in the bundle.
declare -A old_stamp_of new_stamp_of

build_programs() {
  if [[ ! ${WARPTUNE_BUILD:-} ]]; then
    "$root/deploy/setup.sh" --bundle ${tests:+--tests}
    cmake -S "$root" --preset "$([[ $tests ]] && echo test || echo default)" --log-level=WARNING >/dev/null
  fi
  command -v patchelf >/dev/null || die "patchelf is missing; run deploy/setup.sh --bundle"
  cmake --build "$build" --parallel "$(nproc)" --target programs ${tests:+gpu_tests}
}

list_programs() {
  local file
  for file in "$build"/bin/warptune* ${tests:+"$build"/bin/example_* "$build"/test/bin/gpu*_test}; do
    source_of[bin/${file##*/}]=$file
  done
  source_of[lib/libwarptune.so]=$build/lib/libwarptune.so
}

# A library's new name holds a hash of its contents, so that the loader never takes it for the host's, nor the reverse.
list_libraries() {
  local listing name arrow file hash
  listing=$(ldd "${source_of[@]}")
  while read -r name arrow file; do
    [[ $arrow == '=>' && ! $name =~ $host_libraries && ! ${new_name_of[$name]:-} ]] || continue
    [[ $file != 'not found' ]] || die "$name is missing; run deploy/setup.sh"
    file=${file% (0x*}
    if [[ $name == libwarptune.so* ]]; then
      new_name_of[$name]=libwarptune.so
    else
      hash=$(sha256sum <"$file")
      new_name_of[$name]=${name%%.so*}-${hash:0:8}.so${name#*.so}
      source_of[lib/${new_name_of[$name]}]=$file
    fi
  done <<<"$listing"
}

copy_elf() {
  local path=$1 source=${source_of[$1]} name renames=()
  for name in $(patchelf --print-needed "$source"); do
    if [[ ${new_name_of[$name]:-$name} != "$name" ]]; then renames+=(--replace-needed "$name" "${new_name_of[$name]}"); fi
  done
  new_stamp_of[$path]=$({ stat -L -c '%n %s %y' "$source" "${BASH_SOURCE[0]}" && echo "${renames[*]}"; } | cksum)
  [[ -f $bundle/$path && ${new_stamp_of[$path]} == "${old_stamp_of[$path]:-}" ]] && return

  # strip damages a file that patchelf has changed, and an old patchelf damages one if given several jobs at once.
  local draft=$bundle/.draft
  strip --strip-unneeded -o "$draft" "$source"
  if ((${#renames[@]})); then patchelf "${renames[@]}" "$draft"; fi
  if [[ $path == lib/* ]]; then patchelf --set-soname "${path#lib/}" "$draft"; fi
  # An RPATH, unlike a RUNPATH, serves the libraries below it too. That spares them an edit, which would add megabytes.
  if [[ $source == "$build"/* || $(patchelf --print-rpath "$source") ]]; then
    patchelf --remove-rpath "$draft"
    patchelf --force-rpath --set-rpath "\$ORIGIN/../lib" "$draft"
  fi
  chmod 755 "$draft"
  mv -f "$draft" "$bundle/$path"
}

copy_python() {
  local file
  while read -r file; do
    install -D -m 644 "$root/client/python/$file" "$bundle/python/$file"
    new_stamp_of[python/$file]=copied
  done < <(cd "$root/client/python" && find warptune -type f -not -path '*/__pycache__/*')
}

copy_notices() {
  local path file libraries=() folder=share/doc/warptune/third-party
  for path in "${!source_of[@]}"; do
    [[ ${source_of[$path]} == "$build"/* ]] || libraries+=("${source_of[$path]}")
  done
  rm -rf "${bundle:?}/$folder"
  "$root/deploy/notices.sh" "$bundle/$folder" "${libraries[@]}"
  while read -r file; do new_stamp_of[$file]=copied; done < <(cd "$bundle" && find "$folder" -type f)
}

build_programs
list_programs
list_libraries

mkdir -p "$bundle"/{bin,lib}
touch "$manifest"
while read -r path stamp; do old_stamp_of[$path]=$stamp; done <"$manifest"
for path in "${!source_of[@]}"; do copy_elf "$path"; done
copy_python
copy_notices
for path in "${!old_stamp_of[@]}"; do
  [[ ${new_stamp_of[$path]:-} ]] || rm -f "$bundle/$path"
done
for path in "${!new_stamp_of[@]}"; do echo "$path ${new_stamp_of[$path]}"; done | sort >"$manifest"

echo "bundle: $bundle is ready ($(du -sm --apparent-size "$bundle" | cut -f1) MiB)"
