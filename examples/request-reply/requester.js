// node requester.js 10 90 -1
// Asks for all of its arguments at once, and prints each answer or error.
import { connect, openRequester } from 'amqpwire';

const { AMQP_URL = 'amqp://localhost', QUEUE: queue = 'fibonacci' } = process.env;

const connection = await connect(AMQP_URL);
const requester = await openRequester(connection, { queue }, { timeout: 10_000 });
const answers = process.argv.slice(2).map((n) =>
  requester.request({ body: n }).then(
    (reply) => `${n}: ${reply.body}`,
    (error) => `${n}: ${error.message}`,
  ),
);
console.log((await Promise.all(answers)).join('\n'));
await connection.close();
