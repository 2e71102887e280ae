# This volume holds the data, the checkpoints and the model. Every pod mounts it.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: flotilla-work
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests:
      storage: 20Gi
