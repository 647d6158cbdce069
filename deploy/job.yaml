# One run over four pods. docs/scale.md has the steps: it needs the image, and a secret with the broker's URL.
apiVersion: v1
kind: ConfigMap
metadata:
  name: amqpwire
data:
  workload.yaml: |
    name: sharded
    broker: ${AMQP_URL}
    topology: { queueType: quorum }
    publishers: { count: 8, rate: 10000, messageSize: 1KiB }
    consumers: { count: 8 }
    warmup: 10s
    runFor: 1m
    expect: { p99Below: 100ms, noMessagesLost: true }
---
apiVersion: batch/v1
kind: Job
metadata:
  name: amqpwire
spec:
  completionMode: Indexed
  # The shards wait for each other, so all must run at once. Keep these two and SHARDS equal.
  completions: 4
  parallelism: 4
  # A shard cannot rejoin its run, and one that fails must not take the other pods, and their logs, with it.
  backoffLimitPerIndex: 0
  template:
    metadata:
      labels:
        app.kubernetes.io/name: amqpwire
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      # Time to drain, clean up and print the result after SIGTERM.
      terminationGracePeriodSeconds: 60
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: amqpwire
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: shard
          image: registry.example/amqpwire:0.1.0 # Where you pushed the image.
          # Kubernetes counts from 0, and shards from 1.
          command:
            - sh
            - -c
            - exec amqpwire run /workload/workload.yaml --run-id "$RUN_ID" --shard "$((JOB_COMPLETION_INDEX + 1))/$SHARDS"
          env:
            - name: SHARDS
              value: "4"
            - name: RUN_ID
              valueFrom:
                fieldRef:
                  fieldPath: metadata.labels['batch.kubernetes.io/controller-uid']
            - name: AMQP_URL
              valueFrom:
                secretKeyRef:
                  name: amqpwire
                  key: url
          # No CPU limit: a throttled generator falls behind, which makes the run invalid.
          resources:
            requests:
              cpu: "1"
              memory: 256Mi
            limits:
              memory: 1Gi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: workload
              mountPath: /workload
              readOnly: true
      volumes:
        - name: workload
          configMap:
            name: amqpwire
