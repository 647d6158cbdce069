# yaml-language-server: $schema=../../schema/workload.schema.json
# Stop a node while this runs, then press Ctrl-C. The report says when each client lost its connection,
# got it back and caught up, and whether a confirmed message was lost.
name: failover
broker:
  - ${NODE_1:-amqp://localhost:5672}
  - ${NODE_2:-amqp://localhost:5673}
  - ${NODE_3:-amqp://localhost:5674}
topology: { queueType: quorum }
publishers: { count: 3, rate: 1k }
consumers: { count: 3, prefetch: 100 }
runFor: forever
expect: { noMessagesLost: true }
