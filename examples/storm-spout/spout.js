// An Apache Storm spout that emits each message's JSON as a tuple of one field. Topology.java runs it.
// A message is accepted when Storm acks its tuple, in any order. One that Storm fails is emitted again, and in the end parked.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { connect, json, retryPolicy, sharedQueue } from 'amqpwire';
import { readMessages, writeMessages } from './multilang.js';

const { AMQP_URL = 'amqp://localhost', QUEUE = 'tuples' } = process.env;
const parkOn = `${QUEUE}.parked`;
const MOST_LOGS = 100;

const commands = readMessages();
const { conf, pidDir } = (await commands.next()).value;
writeFileSync(join(pidDir, String(process.pid)), '');
writeMessages([{ pid: process.pid }]);

// Storm listens only between a command and its sync, so everything waits here for the next one.
const arrived = [];
const logs = [];
const emitted = new Map();
let lastId = 0;

const onError = (error) => logs.length < MOST_LOGS && logs.push({ command: 'log', msg: error.message });
const connection = await connect(AMQP_URL, { onError });
const session = await connection.openSession();
await session.declareQueue(parkOn);
const consumer = await session.consume(sharedQueue(QUEUE), (delivery) => arrived.push(delivery), {
  settle: 'manual',
  prefetch: Math.min(conf['topology.max.spout.pending'] ?? 1000, 65_535),
  decode: json,
  retry: retryPolicy({ attempts: 3, parkOn }),
});
// Storm restarts a spout that exits.
consumer.closed.then((reason) => {
  if (reason) throw reason;
});

function emitNext() {
  // What came before a break can no longer be settled, and the broker delivers it again.
  while (arrived.length > 0 && !arrived[0].pending) arrived.shift();
  const delivery = arrived.shift();
  if (delivery === undefined) return [];
  const id = String(++lastId);
  emitted.set(id, delivery);
  return [{ command: 'emit', id, tuple: [delivery.value], need_task_ids: false }];
}

for await (const { command, id } of commands) {
  if (command === 'ack') emitted.get(id)?.accept();
  if (command === 'fail') emitted.get(id)?.fail(new Error('Storm failed the tuple'));
  if (command === 'deactivate') consumer.pause();
  if (command === 'activate') consumer.resume();
  emitted.delete(id);
  writeMessages([...logs.splice(0), ...(command === 'next' ? emitNext() : []), { command: 'sync' }]);
}
await connection.close();
