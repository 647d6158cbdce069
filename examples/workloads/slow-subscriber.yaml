# Which subscriber falls behind? The archive gets 500 messages a second and can handle 400, so it fails its objective.
name: slow-subscriber
runFor: 15s
topology: { exchangeType: topic }
publishers:
  rate: 500
  routingKey: [{ value: order.paid, weight: 9 }, { value: order.refunded, weight: 1 }]
expect: { p99Below: 250ms }
subscribers:
  - { name: billing, bindingKey: "order.*" }
  - { name: refunds, bindingKey: order.refunded, consumers: { handlerTime: 5ms, failureRate: 5%, onFailure: reject } }
  - { name: failed-refunds, deadLetterOf: refunds }
  - { name: archive, bindingKey: "#", consumers: { handlerTime: 2.5ms, prefetch: 50 } }
