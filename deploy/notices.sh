#!/usr/bin/env bash
# Writes the licence notices of the third-party code in a package of warptune, as the system's packages state them.
# usage: deploy/notices.sh DIR [LIBRARY...], where each LIBRARY is a shared library that the package carries.
set -euo pipefail
folder=${1:?usage: deploy/notices.sh DIR [LIBRARY...]}
shift

# Their headers, generated code or scripts are compiled into the programs, whichever libraries are carried.
packages=(libabsl-dev libcli11-dev libcpp-httplib-dev libeigen3-dev libfmt-dev libgrpc++-dev libjs-chart.js
  libprotobuf-dev libspdlog-dev libtomlplusplus-dev nlohmann-json3-dev prometheus-cpp-dev rapidjson-dev)

if (($#)); then
  mapfile -t libraries < <(realpath "$@")
  # dpkg may know a file of /usr/lib as one of /lib. Its lines are "PACKAGE[:ARCHITECTURE]: PATH".
  owners=$(dpkg-query --search "${libraries[@]}" "${libraries[@]#/usr}" 2>/dev/null || true)
  for library in "${libraries[@]}"; do
    if owner=$(grep -F -m 1 "${library#/usr}" <<<"$owners"); then
      packages+=("${owner%%:*}")
    else
      echo "notices: $library is in no Debian package; add its notice to $folder before you distribute it" >&2
    fi
  done
fi

mkdir -p "$folder"
for package in $(printf '%s\n' "${packages[@]}" | sort -u); do
  notice=/usr/share/doc/$package/copyright
  if [[ -f $notice ]]; then
    install -m 644 "$notice" "$folder/$package.txt"
  else
    echo "notices: $notice is missing; add that library's notice to $folder before you distribute it" >&2
  fi
done

# A notice may refer to the system's copy of a licence, which the recipient need not have.
for licence in /usr/share/common-licenses/*; do
  if grep -qrF "$licence" "$folder"; then install -D -m 644 "$licence" "$folder/common-licenses/${licence##*/}"; fi
done
