# yaml-language-server: $schema=../../schema/workload.schema.json
# Can the broker carry the peak? Exits 1 if an objective is missed.
name: orders-peak
broker: amqp://${BROKER_USER:-guest}:${BROKER_PASSWORD:-guest}@${BROKER_HOST:-localhost}
protocol: 1.0
topology:
  exchange: orders
  exchangeType: topic
  queue: orders.new
  queueType: quorum
  bindingKey: "order.*"
  routingKey: order.created
  arguments: { x-max-length: 1_000_000 }
publishers: { count: 4, rate: 20k, messageSize: 1KiB, confirms: true, maxInFlight: 1000 }
consumers: { count: 8, prefetch: 100, handlerTime: 1ms, concurrency: 4 }
warmup: 10s
runFor: 2m
expect: { throughputAtLeast: 18k, p99Below: 50ms, noMessagesLost: true }
