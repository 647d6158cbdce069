// node send-task.js First. Second.. Third...
// Sends each argument as a task. Each dot in it stands for a second of work.
import { connect } from 'amqpwire';

const { AMQP_URL = 'amqp://localhost', QUEUE: queue = 'tasks' } = process.env;

const connection = await connect(AMQP_URL);
const session = await connection.openSession();
await session.declareQueue(queue);
const publisher = await session.publisher({ queue });

for (const task of process.argv.slice(2)) {
  await publisher.send({ body: task });
  console.log(`sent ${task}`);
}
await connection.close();
