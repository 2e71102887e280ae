#!/usr/bin/env bash
# Usage: bundle.sh LIBRARIES LICENCES FILE...
#
# Copies every shared library that the files need, except glibc's, into the folder LIBRARIES, and
# their licences into LICENCES. It then sets each file's rpath so that it loads those copies.
set -euo pipefail
bundled=$1
licences=$2
files=("${@:3}")
mkdir -p "$bundled"

"$(dirname "$0")/licences.sh" "$licences" "${files[@]}" |
  xargs -d '\n' cp --dereference --target-directory "$bundled"

for file in "${files[@]}" "$bundled"/*; do
  patchelf --set-rpath "\$ORIGIN/$(realpath --relative-to "$(dirname "$file")" "$bundled")" "$file"
done
