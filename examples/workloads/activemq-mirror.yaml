# yaml-language-server: $schema=../../schema/workload.schema.json
# What do ActiveMQ Classic's mirrored queues cost? The mirroring broker is ../activemq-mirror/activemq.xml.
# It copies every queue to a topic, so the baseline needs a second broker, without mirroring.
protocol: 1.0
topology: { queue: TEST.QUEUE }
publishers: { count: 2, messageSize: 1KiB, maxInFlight: 100 }
consumers: { count: 2 }
warmup: 10s
runFor: 30s
workloads:
  - name: plain
    broker: ${PLAIN_URL:-amqp://localhost:5673}
  - name: mirrored
    broker: ${MIRROR_URL:-amqp://localhost:5672}
    topology: { mirror: MIR.COPY.MIRROR.TEST.QUEUE }
