#!/usr/bin/env bash
# Usage: wheel.sh FOLDER [PIP_OPTION...]
#
# Builds the Python package, and leaves a wheel in FOLDER/dist that has every shared library
# that manylinux does not promise. The tools of wheel-requirements.txt must be on PATH.
set -euo pipefail
folder=$1
stage=$(mktemp -d)
trap 'rm -r "$stage"' EXIT

pip wheel --verbose --disable-pip-version-check --no-build-isolation --no-deps --wheel-dir "$stage" \
  "${@:2}" .
wheel unpack --dest "$stage/unpacked" "$stage"/*.whl
root=$(echo "$stage"/unpacked/*)
"$(dirname "$0")/licences.sh" "$root/flotilla/licences" \
  "$root/flotilla/bin/flotilla" "$root"/flotilla/_native.*.so >/dev/null

# auditwheel gives each library that it adds a name of its own, so that no other package's copy is
# taken for it. Arrow's leave the wheel here to come back in that way.
mkdir "$stage/arrow" "$stage/packed"
find "$root/flotilla/lib" -name 'lib*.so.*' -exec mv --target-directory "$stage/arrow" {} +
wheel pack --dest-dir "$stage/packed" "$root"
rm -rf "$folder/dist"
LD_LIBRARY_PATH=$stage/arrow auditwheel repair --zip-compression-level 3 --wheel-dir "$folder/dist" \
  "$stage"/packed/*.whl
