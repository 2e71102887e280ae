# A job for pre-emptible nodes: three servers that hold two copies of everything, and trainers whose
# number may change. Use it instead of job.yaml and service.yaml. To scale the trainers:
#
#   kubectl patch job flotilla-trainers --patch '{"spec": {"completions": 6, "parallelism": 6}}'
apiVersion: v1
kind: List
items:
  # It gives each server the DNS name flotilla-servers-<index>.flotilla-servers.
  - apiVersion: v1
    kind: Service
    metadata:
      name: flotilla-servers
    spec:
      clusterIP: None
      publishNotReadyAddresses: true
      selector: &server-labels
        app.kubernetes.io/name: flotilla-servers
      ports:
        - {name: server, port: 6170}
        - {name: metrics, port: 9170}

  # A drain takes one server at a time.
  - apiVersion: policy/v1
    kind: PodDisruptionBudget
    metadata:
      name: flotilla-servers
    spec:
      minAvailable: 2
      selector:
        matchLabels: *server-labels

  - apiVersion: batch/v1
    kind: Job
    metadata:
      name: flotilla-servers
    spec:
      completionMode: Indexed
      completions: 3
      parallelism: 3
      backoffLimit: 20
      # A pod exits 0 only when the whole job is done. The rule ends a replacement that came too late.
      successPolicy: &success
        rules:
          - succeededCount: 1
      podFailurePolicy: &failure
        rules:
          - action: Ignore
            onPodConditions:
              - type: DisruptionTarget
                status: "True"
          # These exit codes mean bad data or bad options, with which a new pod would only fail again.
          - action: FailJob
            onExitCodes:
              containerName: flotilla
              operator: In
              values: [1, 2]
      template:
        metadata:
          labels: *server-labels
        spec:
          subdomain: flotilla-servers
          restartPolicy: Never
          terminationGracePeriodSeconds: 70  # This must exceed --grace, which is 60 by default.
          automountServiceAccountToken: false
          enableServiceLinks: false
          affinity:
            podAntiAffinity:
              requiredDuringSchedulingIgnoredDuringExecution:
                - topologyKey: kubernetes.io/hostname
                  labelSelector:
                    matchLabels: *server-labels
          securityContext: &pod-security
            runAsNonRoot: true
            runAsUser: 10001
            runAsGroup: 10001
            fsGroup: 10001
            seccompProfile:
              type: RuntimeDefault
          containers:
            - name: flotilla
              image: &image flotilla:0.1.0
              workingDir: /work
              # Training begins with the first trainer, and the others take slices over from it.
              command:
                - flotilla
                - train
                - --host=flotilla-servers-$(INDEX).flotilla-servers
                - --workers=flotilla-trainers-0
                - --metrics-port=9170
              args: &args
                - --servers=flotilla-servers-0.flotilla-servers:6170,flotilla-servers-1.flotilla-servers:6170,flotilla-servers-2.flotilla-servers:6170
                - --replicas=2
                - --slices=12  # This is the most trainers that can work.
                - --timeout=600  # This leaves time for a pod to be scheduled and to pull its image.
                - --data=data
                - --format=criteo
                - --model=dnn
                - --output=out
              env: &env
                - name: INDEX
                  valueFrom:
                    fieldRef:
                      fieldPath: metadata.annotations['batch.kubernetes.io/job-completion-index']
                # A replaced pod's name gives the old address for a while.
                - name: FLOTILLA_BIND_ADDRESS
                  value: 0.0.0.0
                - name: FLOTILLA_JOB_TOKEN
                  valueFrom:
                    secretKeyRef:
                      name: flotilla-token
                      key: token
              ports:
                - {name: server, containerPort: 6170}
                - {name: metrics, containerPort: 9170}
              readinessProbe:
                grpc:
                  port: 6170
              resources: &resources
                requests:
                  cpu: "2"
                  memory: 2Gi
                limits:
                  memory: 2Gi
              securityContext: &container-security
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities:
                  drop: [ALL]
              volumeMounts: &mounts
                - name: work
                  mountPath: /work
                # Compressed files and tables are shuffled through a temporary copy.
                - name: spool
                  mountPath: /var/tmp
          volumes: &volumes
            - name: spool
              emptyDir: {}
            - name: work
              persistentVolumeClaim:
                claimName: flotilla-work

  - apiVersion: batch/v1
    kind: Job
    metadata:
      name: flotilla-trainers
    spec:
      completionMode: Indexed
      completions: 4
      parallelism: 4
      backoffLimit: 20
      successPolicy: *success
      podFailurePolicy: *failure
      template:
        metadata:
          labels:
            app.kubernetes.io/name: flotilla-trainers
        spec:
          restartPolicy: Never
          terminationGracePeriodSeconds: 70
          automountServiceAccountToken: false
          enableServiceLinks: false
          securityContext: *pod-security
          containers:
            - name: flotilla
              image: *image
              workingDir: /work
              command: [flotilla, train, --join=$(INDEX)]
              args: *args
              env: *env
              resources: *resources
              securityContext: *container-security
              volumeMounts: *mounts
          volumes: *volumes
