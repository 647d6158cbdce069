# yaml-language-server: $schema=../../schema/workload.schema.json
# Stop a node while this runs, then press Ctrl-C. The report says how long there was no service, which node
# each client lost and moved to, and what became of every message.
name: failover
broker:
  - ${NODE_1:-amqp://localhost:5672}
  - ${NODE_2:-amqp://localhost:5673}
  - ${NODE_3:-amqp://localhost:5674}
topology: { queueType: quorum }
publishers: { count: 3, rate: 1k }
consumers: { count: 3, prefetch: 100 }
runFor: forever
expect:
  noMessagesLost: true
  errorRateBelow: 0.5% # what was in flight on the stopped node may be in doubt
  downtimeBelow: 10s # the time to elect a new leader, and to reconnect
  p99Below: 15s
  backlogBelow: 10k
