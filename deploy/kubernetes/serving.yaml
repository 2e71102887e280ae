# Two servers of the model that a job leaves, or publishes, in out/ on the volume.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: flotilla-serve
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: flotilla-serve
  template:
    metadata:
      labels:
        app.kubernetes.io/name: flotilla-serve
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8000"
    spec:
      terminationGracePeriodSeconds: 30  # This must exceed the pause below and --grace, which is 20.
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: flotilla
          image: flotilla:0.1.0
          workingDir: /work
          command: [flotilla, serve]
          args:
            - --model-dir=out
            - --name=clicks
            - --host=0.0.0.0
            - --port=8000
            - --grpc-port=8001
            - --threads=2
          env:
            # Clients send this token with every request, so it is not the one of the training job.
            - name: FLOTILLA_JOB_TOKEN
              valueFrom:
                secretKeyRef:
                  name: flotilla-token
                  key: serving-token
          ports:
            - {name: http, containerPort: 8000}
            - {name: grpc, containerPort: 8001}
          # The port opens once the model has been verified, which takes a while if it is large.
          startupProbe:
            httpGet: {path: /v2/health/live, port: http}
            periodSeconds: 2
            failureThreshold: 300
          livenessProbe:
            httpGet: {path: /v2/health/live, port: http}
          readinessProbe:
            httpGet: {path: /v2/health/ready, port: http}
            periodSeconds: 2
          # The Service may send requests for a moment after a pod has begun to end.
          lifecycle:
            preStop:
              exec:
                command: [sleep, "5"]
          resources:
            requests:
              cpu: "2"
              memory: 2Gi
            limits:
              memory: 2Gi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: work
              mountPath: /work
              readOnly: true
      volumes:
        - name: work
          persistentVolumeClaim:
            claimName: flotilla-work
---
apiVersion: v1
kind: Service
metadata:
  name: flotilla-serve
spec:
  selector:
    app.kubernetes.io/name: flotilla-serve
  ports:
    - {name: http, port: 8000}
    - {name: grpc, port: 8001, appProtocol: kubernetes.io/h2c}
