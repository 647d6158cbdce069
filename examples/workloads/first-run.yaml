# yaml-language-server: $schema=../../schema/workload.schema.json
# What `npm start` runs: a few seconds over each protocol, flat out, on the embedded broker.
publishers: { messageSize: 64 }
warmup: 1s
runFor: 3s
workloads:
  - name: 0-9-1
    protocol: 0-9-1
  - name: "1.0"
    protocol: 1.0
