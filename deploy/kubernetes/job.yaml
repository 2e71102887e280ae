# Each pod runs a launcher, with one server and one trainer. To change the number of pods, change
# completions, parallelism and PADDLE_NNODES to the same value.
apiVersion: batch/v1
kind: Job
metadata:
  name: flotilla
spec:
  completionMode: Indexed
  completions: 3
  parallelism: 3
  backoffLimit: 20
  podFailurePolicy:
    rules:
      - action: Ignore
        onPodConditions:
          - type: DisruptionTarget
      # These exit codes mean bad data or bad options, with which a new pod would only fail again.
      - action: FailJob
        onExitCodes:
          containerName: flotilla
          operator: In
          values: [1, 2]
  template:
    metadata:
      labels:
        app.kubernetes.io/name: flotilla
    spec:
      subdomain: flotilla
      restartPolicy: Never
      terminationGracePeriodSeconds: 70  # This must exceed --grace, which is 60 by default.
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: flotilla
          image: flotilla:0.1.0
          workingDir: /work
          command: [flotilla, train]
          args:
            - --data=data
            - --format=criteo
            - --model=dnn
            - --output=out
            - --start-port=6170
            - --metrics-port=9170
            - --timeout=600  # This leaves time for a pod to be scheduled and to pull its image.
          env:
            - name: PADDLE_MASTER
              value: flotilla-0.flotilla:6169
            - name: PADDLE_NNODES
              value: "3"
            - name: PADDLE_RANK
              valueFrom:
                fieldRef:
                  fieldPath: metadata.annotations['batch.kubernetes.io/job-completion-index']
            - name: POD_IP
              valueFrom:
                fieldRef:
                  fieldPath: status.podIP
            - name: FLOTILLA_JOB_TOKEN
              valueFrom:
                secretKeyRef:
                  name: flotilla-token
                  key: token
          ports:
            - {name: master, containerPort: 6169}
            - {name: server, containerPort: 6170}
            - {name: metrics, containerPort: 9170}
          readinessProbe:
            grpc:
              port: 6170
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
            # Compressed files and tables are shuffled through a temporary copy.
            - name: spool
              mountPath: /var/tmp
      volumes:
        - name: spool
          emptyDir: {}
        - name: work
          persistentVolumeClaim:
            claimName: flotilla-work
