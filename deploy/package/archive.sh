#!/usr/bin/env bash
# Usage: archive.sh BUILD FOLDER
#
# Packs an installation of BUILD into an archive in FOLDER. The archive has every shared library
# that it needs except glibc's, so it runs wherever it is unpacked.
set -euo pipefail
build=$1
folder=$2
name=flotilla-$("$build/bin/flotilla" --version | cut -d ' ' -f 2)-linux-$(uname -m)
stage=$(mktemp -d)
trap 'rm -r "$stage"' EXIT
root=$stage/$name

cmake --install "$build" --prefix "$root" --strip >/dev/null
library=$(find "$root" -name 'libflotilla.so.*' -type f)
# The bundled libraries get a subfolder. Beside libflotilla, a user's program would load them in
# place of its own.
"$(dirname "$0")/bundle.sh" "$(dirname "$library")/flotilla" "$root/share/doc/flotilla/bundled" \
  "$root/bin/flotilla" "$library"
tar --create --gzip --owner 0 --group 0 --directory "$stage" --file "$folder/$name.tar.gz" "$name"
