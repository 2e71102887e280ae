# This Secret holds the job's token. The manifest leaves it empty, so that no token is ever
# committed. The pods wait until you add one:
#
#   echo "stringData: {token: t$(openssl rand -hex 16)}" |
#     kubectl patch secret flotilla-token --patch-file /dev/stdin
#
# The pods of serving.yaml wait in the same way for the key serving-token.
apiVersion: v1
kind: Secret
metadata:
  name: flotilla-token
type: Opaque
