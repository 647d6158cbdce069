# yaml-language-server: $schema=../../schema/workload.schema.json
# The same load over each protocol, and from one to the other.
publishers: { rate: 5k, messageSize: 1KiB }
warmup: 2s
runFor: 10s
workloads:
  - name: 0-9-1
    protocol: 0-9-1
  - name: "1.0"
    protocol: 1.0
  - name: 0-9-1 to 1.0
    publishers: { protocol: 0-9-1 }
    consumers: { protocol: 1.0 }
