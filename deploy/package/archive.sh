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
"$(dirname "$0")/bundle.sh" "$(dirname "$library")/flotilla" "$root/share/doc/flotilla/bundled" \
  "$root/bin/flotilla" "$library"
tar --create --gzip --owner 0 --group 0 --directory "$stage" --file "$folder/$name.tar.gz" "$name"
