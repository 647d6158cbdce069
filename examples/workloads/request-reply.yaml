# yaml-language-server: $schema=../../schema/workload.schema.json
# Round trips: every request is answered, and the objective applies to the reply.
name: request-reply
pattern: request-reply
publishers: { count: 2, rate: 2k, messageSize: 256, durable: false }
consumers: { count: 2 }
warmup: 2s
runFor: 10s
expect: { p99Below: 100ms }
