#!/usr/bin/env bash
# Usage: licences.sh LICENCES FILE...
#
# Prints every shared library that the files need, except glibc's, and copies the licences of their
# Debian packages into the folder LICENCES.
set -euo pipefail
licences=$1
mkdir -p "$licences"
architecture=$(dpkg-architecture --query DEB_HOST_MULTIARCH)

# dpkg-query goes through its whole database for each pattern, so one pattern covers all libraries.
declare -A package_of
while read -r owner path; do
  package_of[${path##*/}]=${owner%%:*}
done < <(dpkg-query --search "*/$architecture/*.so*" | grep "/$architecture/[^/]*$")

ldd "${@:2}" | awk '$2 == "=>" { print $3 }' | sort -u | while read -r path; do
  package=${package_of[${path##*/}]:?is in no Debian package}
  [[ $package != libc6 ]] || continue
  cp "/usr/share/doc/$package/copyright" "$licences/$package"
  echo "$path"
done
cp -rL /usr/share/common-licenses "$licences"
