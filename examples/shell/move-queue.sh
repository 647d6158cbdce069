#!/bin/sh
# FROM_URL=amqp://old TO_URL=amqp://new sh move-queue.sh QUEUE FILE
# Moves a queue's messages to another broker. At every moment each one is on a broker or on disk.
set -eu

AMQP_URL=$FROM_URL amqpwire receive --queue "$1" --json --timeout 1s >>"$2"
AMQP_URL=$TO_URL amqpwire send --queue "$1" --json --declare <"$2"
rm -- "$2"
