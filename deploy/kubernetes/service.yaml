# This headless Service gives each pod the DNS name flotilla-<index>.flotilla.
apiVersion: v1
kind: Service
metadata:
  name: flotilla
spec:
  clusterIP: None
  publishNotReadyAddresses: true  # No pod is ready until the pods have found each other.
  selector:
    app.kubernetes.io/name: flotilla
  ports:
    - {name: master, port: 6169}
    - {name: server, port: 6170}
    - {name: metrics, port: 9170}
