#!/usr/bin/env bash
# bundle.sh LIBRARIES LICENCES FILE...: copies every shared library that the files need, but glibc's,
# into a new folder, and makes them look there.
set -euo pipefail
bundled=$1
licences=$2
files=("${@:3}")
mkdir -p "$bundled" "$licences"
native=$(dpkg-architecture --query DEB_HOST_MULTIARCH)

ldd "${files[@]}" | awk '$2 == "=>" { print $3 }' | sort -u | while read -r path; do
  package=$(dpkg-query --search "*/$native/${path##*/}" | cut -d : -f 1)
  [[ $package != libc6 ]] || continue
  cp --dereference "$path" "$bundled"
  cp "/usr/share/doc/$package/copyright" "$licences/$package"
done
cp -rL /usr/share/common-licenses "$licences"

for file in "${files[@]}" "$bundled"/*; do
  patchelf --set-rpath "\$ORIGIN/$(realpath --relative-to "$(dirname "$file")" "$bundled")" "$file"
done
