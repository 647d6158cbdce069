// node responder.js
// Answers each request with that Fibonacci number.
import { connect, json, openResponder, sharedQueue } from 'amqpwire';

const { AMQP_URL = 'amqp://localhost', QUEUE = 'fibonacci' } = process.env;

function fibonacci(n) {
  if (!Number.isInteger(n) || n < 0 || n > 10_000) throw new RangeError('give a whole number from 0 to 10000');
  let [current, next] = [0n, 1n];
  for (let step = 0; step < n; step++) [current, next] = [next, current + next];
  return current;
}

const connection = await connect(AMQP_URL);
await openResponder(connection, sharedQueue(QUEUE), ({ value }) => String(fibonacci(value)), { decode: json });
process.once('SIGINT', () => connection.close());
console.log('waiting for requests');
