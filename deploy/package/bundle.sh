#!/usr/bin/env bash
# Usage: bundle.sh LIBRARIES LICENCES FILE...
#
# Copies every shared library that the files need, except glibc's, into the folder LIBRARIES, and
# their licences into LICENCES. It then sets each file's rpath so that it loads those copies.
set -euo pipefail
bundled=$1
licences=$2
files=("${@:3}")
mkdir -p "$bundled" "$licences"
architecture=$(dpkg-architecture --query DEB_HOST_MULTIARCH)

ldd "${files[@]}" | awk '$2 == "=>" { print $3 }' | sort -u | while read -r path; do
  package=$(dpkg-query --search "*/$architecture/${path##*/}" | cut -d : -f 1)
  [[ $package != libc6 ]] || continue
  cp --dereference "$path" "$bundled"
  cp "/usr/share/doc/$package/copyright" "$licences/$package"
done
cp -rL /usr/share/common-licenses "$licences"

for file in "${files[@]}" "$bundled"/*; do
  patchelf --set-rpath "\$ORIGIN/$(realpath --relative-to "$(dirname "$file")" "$bundled")" "$file"
done
