# yaml-language-server: $schema=../../schema/workload.schema.json
# Random arrivals with a burst, mixed sizes, and slow consumers that sometimes fail.
name: bursts
publishers:
  count: 2
  arrivals: poisson
  rate:
    - { rate: 1k, for: 5s }
    - { rate: 6k, for: 2s }
    - { rate: 1k, for: 8s }
  messageSize:
    - { size: 200, weight: 95 }
    - { size: 32KiB, weight: 5 }
  body: random
  properties: { contentType: application/octet-stream }
  headers: { tenant: blue }
consumers: { count: 4, prefetch: 50, handlerTime: 1ms, failureRate: 1% }
