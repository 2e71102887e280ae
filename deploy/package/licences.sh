#!/usr/bin/env bash
# Usage: licences.sh LICENCES FILE...
#
# Prints every shared library that the files need, except glibc's, and copies the licences of their
# Debian packages into the folder LICENCES.
set -euo pipefail
licences=$1
mkdir -p "$licences"
architecture=$(dpkg-architecture --query DEB_HOST_MULTIARCH)

ldd "${@:2}" | awk '$2 == "=>" { print $3 }' | sort -u | while read -r path; do
  package=$(dpkg-query --search "*/$architecture/${path##*/}" | cut -d : -f 1)
  [[ $package != libc6 ]] || continue
  cp "/usr/share/doc/$package/copyright" "$licences/$package"
  echo "$path"
done
cp -rL /usr/share/common-licenses "$licences"
