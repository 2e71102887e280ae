#!/usr/bin/env bash
# Usage: pack.sh BUILD ARCHIVE
#
# Packs the GPU checks with everything that they need, except glibc and CUDA's libraries.
set -euo pipefail
build=$1
archive=$2
repository=$(dirname "$0")/../..
stage=$(mktemp -d)
trap 'rm -r "$stage"' EXIT
root=$stage/flotilla-gpu-checks

install -D --strip --target-directory "$root/bin" "$build"/bin/{flotilla,flotilla_tests}
install "$repository/tests/gpu/check" "$root"
(cd "$repository" && cp --parents LICENSE bench/*.py bench/peers/*.py "$root")
"$repository/deploy/package/bundle.sh" "$root/lib" "$root/licences" "$root"/bin/*
tar --create --gzip --owner 0 --group 0 --directory "$stage" --file "$archive" "${root##*/}"
