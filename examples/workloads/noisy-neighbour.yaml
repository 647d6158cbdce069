# Do the exports hurt the orders? They start half-way through, so the orders' latency shows before and after.
name: noisy-neighbour
runFor: 20s
flows:
  - name: orders
    publishers: { rate: 1k, messageSize: 512 }
    expect: { p99Below: 100ms }
  - name: exports
    publishers: { rate: 10, messageSize: 4MiB, startAfter: 10s }
    consumers: { prefetch: 2 }
