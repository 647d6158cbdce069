# Clients that connect for every request, beside a steady load. How long does connecting take, and does the load suffer?
name: connection-churn
runFor: 15s
publishers: { rate: 500 }
churn: { connections: 20, sessions: 100 }
expect: { p99Below: 250ms, connectP99Below: 500ms }
