# yaml-language-server: $schema=../../schema/workload.schema.json
# How fast do four consumers work off 200,000 messages?
name: backlog
pattern: backlog
messages: 200k
publishers: { count: 2, messageSize: 256 }
consumers: { count: 4 }
