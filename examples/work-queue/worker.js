// node worker.js
// Start several. With PREFETCH=100 they take tasks in turn; by default a busy worker is passed over.
import { setTimeout } from 'node:timers/promises';
import { connect, sharedQueue, text } from 'amqpwire';

const { AMQP_URL = 'amqp://localhost', QUEUE = 'tasks', PREFETCH = '1' } = process.env;

// A task is accepted only when this returns, so one that a killed worker held goes to another.
async function work({ value: task }) {
  console.log(`started ${task}`);
  await setTimeout(1000 * (task.split('.').length - 1));
  console.log(`finished ${task}`);
}

const connection = await connect(AMQP_URL);
const session = await connection.openSession();
await session.consume(sharedQueue(QUEUE), work, { decode: text, prefetch: Number(PREFETCH) });
process.once('SIGINT', () => connection.close());
console.log('waiting for tasks');
