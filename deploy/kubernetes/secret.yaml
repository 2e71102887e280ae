# It has no token, so that none is ever committed. The pods wait until it is given one:
#
#   echo "stringData: {token: t$(openssl rand -hex 16)}" |
#     kubectl patch secret flotilla-token --patch-file /dev/stdin
apiVersion: v1
kind: Secret
metadata:
  name: flotilla-token
type: Opaque
