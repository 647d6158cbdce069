# yaml-language-server: $schema=../../schema/workload.schema.json
# What does replication cost in latency? Needs RabbitMQ: give --url.
publishers: { count: 2, rate: 5k, messageSize: 1KiB }
consumers: { count: 2, prefetch: 300 }
warmup: 5s
runFor: 30s
workloads:
  - name: classic
    topology: { queueType: classic }
  - name: quorum
    topology: { queueType: quorum }
