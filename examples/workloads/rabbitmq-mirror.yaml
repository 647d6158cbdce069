# yaml-language-server: $schema=../../schema/workload.schema.json
# On RabbitMQ a mirror is a second bound queue.
topology: { exchangeType: fanout }
publishers: { count: 2, rate: 5k, messageSize: 1KiB }
consumers: { count: 2 }
warmup: 2s
runFor: 10s
workloads:
  - name: plain
  - name: mirrored
    topology: { mirror: "amqpwire.{run}.mirror" }
