#!/usr/bin/env bash
# archive.sh BUILD FOLDER: packs an installation with every shared library but glibc's, so that it
# runs wherever it is unpacked.
set -euo pipefail
build=$1
folder=$2
name=flotilla-$("$build/bin/flotilla" --version | cut -d ' ' -f 2)-linux-$(uname -m)
stage=$(mktemp -d)
trap 'rm -r "$stage"' EXIT
root=$stage/$name

cmake --install "$build" --prefix "$root" --strip >/dev/null
library=$(find "$root" -name 'libflotilla.so.*' -type f)
# Not beside libflotilla, where a user's program would find them in place of its own.
bundled=$(dirname "$library")/flotilla
licences=$root/share/doc/flotilla/bundled
mkdir "$bundled" "$licences"
native=$(dpkg-architecture --query DEB_HOST_MULTIARCH)

ldd "$root/bin/flotilla" "$library" | awk '$2 == "=>" { print $3 }' | sort -u | while read -r path; do
  package=$(dpkg-query --search "*/$native/${path##*/}" | cut -d : -f 1)
  [[ $package != libc6 ]] || continue
  cp --dereference "$path" "$bundled"
  cp "/usr/share/doc/$package/copyright" "$licences/$package"
done
cp -rL /usr/share/common-licenses "$licences"

for file in "$root/bin/flotilla" "$library" "$bundled"/*; do
  patchelf --set-rpath "\$ORIGIN/$(realpath --relative-to "$(dirname "$file")" "$bundled")" "$file"
done
tar --create --gzip --owner 0 --group 0 --directory "$stage" --file "$folder/$name.tar.gz" "$name"
