#!/usr/bin/env bash
# Checks that each folder includes only from those before it, that gRPC stays in pserver/rpc/, and
# that <flotilla/flotilla.h> brings in nothing but public headers and the standard library.
set -euo pipefail
cd "$(dirname "$0")/.."
status=0

# complain MESSAGE FINDINGS
complain() {
  [[ -n $2 ]] || return 0
  printf '%s:\n%s\n' "$1" "$2" >&2
  status=1
}

allowed=proto
for folder in runtime ops pserver trainer fleet deploy; do
  allowed+="|$folder"
  complain "$folder/ includes from a later folder" \
    "$(grep -rnP "#include ([\"<]flotilla/(?!($allowed)/)|\"(?!flotilla/))" "$folder" || true)"
done

complain "gRPC is included outside pserver/rpc/" \
  "$(grep -rnE '#include .grpc' runtime ops pserver trainer fleet deploy --exclude-dir=rpc || true)"

declare -A public=()
queue=(fleet/flotilla.h)
while ((${#queue[@]} > 0)); do
  header=${queue[0]}
  queue=("${queue[@]:1}")
  [[ -z ${public[$header]:-} ]] || continue
  public[$header]=1
  complain "a public header includes another library" \
    "$(grep -HnE '#include (<.*[./].*>|"flotilla/proto/)' "$header" || true)"
  mapfile -t -O "${#queue[@]}" queue < <(
    sed -nE '/flotilla\/proto/d; s|#include "flotilla/(.*)"|\1|p' "$header"
  )
done
exit "$status"
