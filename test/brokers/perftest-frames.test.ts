// Runs one command line with PerfTest and with amqpwire, and compares what each of them tells the broker.
import { once } from 'node:events';
import { type AddressInfo, connect, createServer } from 'node:net';
import { beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { perfTestArguments } from '../../scripts/brokers/perftest.js';
import { FrameDecoder } from '../../src/codec.js';
import { rabbitmq, uniqueName } from '../support/brokers.js';
import { scratchFile, startCommand, startProgram } from '../support/program.js';

/** A relay to the broker that keeps the frames that clients send. */
async function record() {
  const url = new URL(rabbitmq.url);
  const frames = [];
  const port = Number(url.port);
  const server = createServer((client) => {
    const decoder = new FrameDecoder('0-9-1');
    const broker = connect(port, url.hostname);
    client.on('data', (chunk) => frames.push(...decoder.push(chunk).map((frame) => ({ ...frame, at: Date.now() }))));
    client.on('error', () => broker.destroy()).pipe(broker);
    broker.on('error', () => client.destroy()).pipe(client);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close());
  url.port = String((server.address() as AddressInfo).port);
  const sent = (name) =>
    frames.flatMap(({ method, at }) => (method?.kind === name && !method.passive ? { ...method, at } : []));
  return {
    url: url.href,
    sent,
    properties: () => frames.filter(({ type }) => type === 'header').map(({ properties }) => properties),
    bodies: () => frames.filter(({ type }) => type === 'body').map(({ payload }) => Buffer.from(payload).toString()),
  };
}

const distinct = (values) => [...new Set(values)].sort();
const files = () => ['one', 'two'].map((text) => scratchFile(`${text}.txt`, text));

/** For each: the command line for a queue name, what to look at, and what both tools must have sent. */
const CASES: Record<string, [(queue) => string, (relay) => object, object, object?]> = {
  'tuning, consumer arguments, transactions and properties': [
    (q) =>
      `-u ${q} -b 7 -M 9000 -ca x-priority=10 -q 20 -m 5 -n 5 -C 10 -D 10 -mp clusterId=c,timestamp=2020-01-02T03:04:05Z`,
    ({ sent, properties }) => ({
      tuning: distinct(sent('connection.tune-ok').map(({ heartbeat, frameMax }) => `${heartbeat} ${frameMax}`)),
      arguments: sent('basic.consume').map((one) => Number(one.arguments['x-priority'])),
      transactional: sent('tx.select').length,
      commits: sent('tx.commit').length >= 2,
      confirms: sent('confirm.select').length,
      clusterId: properties()[0].clusterId,
      timestamp: properties()[0].timestamp,
    }),
    {
      tuning: ['7 9000'],
      arguments: [10],
      transactional: 2,
      commits: true,
      confirms: 0,
      clusterId: 'c',
      timestamp: new Date('2020-01-02T03:04:05Z'),
    },
  ],
  'polling, nacks and JSON': [
    (q) => `-u ${q} -po -pi 20 -na -re false -jb -s 500 -C 5 -D 5`,
    ({ sent, properties, bodies }) => ({
      consumes: sent('basic.consume').length,
      gets: sent('basic.get').length >= 5,
      acks: sent('basic.ack').length,
      requeued: distinct([...sent('basic.nack'), ...sent('basic.reject')].map(({ requeue }) => requeue)),
      contentType: distinct(properties().map(({ contentType }) => contentType)),
      bodies: bodies().map((body) => typeof JSON.parse(body) === 'object' && body.length >= 500),
    }),
    {
      consumes: 0,
      gets: true,
      acks: 0,
      requeued: [false],
      contentType: ['application/json'],
      bodies: Array(5).fill(true),
    },
  ],
  'random keys and several files, with no queue': [
    (q) => `-y 0 -e ${q} -t topic -rkcs 3 -B ${files()} -T text/plain -C 100 -c 1`,
    ({ sent, bodies }) => ({
      queues: sent('queue.declare').length,
      exchanges: distinct(sent('exchange.declare').map(({ type }) => type)),
      keys: distinct(sent('basic.publish').map(({ routingKey }) => routingKey)).length,
      mandatory: distinct(sent('basic.publish').map(({ mandatory }) => mandatory)),
      bodies: distinct(bodies()),
    }),
    { queues: 0, exchanges: ['topic'], keys: 3, mandatory: [false], bodies: ['one', 'two'] },
  ],
  'exclusive queues, and consumers that start late and slowly': [
    (q) => `-e ${q} -y 2 -E -csd 1 -S -C 5 -D 5`,
    ({ sent }) => {
      const [first, second] = sent('basic.consume');
      return {
        exclusive: sent('queue.declare').map(({ exclusive }) => exclusive),
        exclusiveConsumers: [first.exclusive, second.exclusive],
        late: first.at > sent('basic.publish')[0].at,
        apart: second.at - first.at > 500,
      };
    },
    { exclusive: [true, true], exclusiveConsumers: [false, false], late: true, apart: true },
  ],
  "a stream's settings and offset, and the end when idle": [
    (q) => `-x 0 -u ${q} -sq -smssb 1mb -ma PT10M30S -mlb 2gb -sco first -ew idle`,
    ({ sent }) => ({
      queue: Object.entries(sent('queue.declare')[0].arguments)
        .map((pair) => pair.join('='))
        .sort(),
      offset: sent('basic.consume').map((one) => one.arguments['x-stream-offset']),
      prefetch: sent('basic.qos').map(({ prefetchCount }) => prefetchCount),
    }),
    {
      queue: [
        'x-max-age=630s',
        'x-max-length-bytes=2000000000',
        'x-queue-type=stream',
        'x-stream-max-segment-size-bytes=1000000',
      ],
      offset: ['first'],
      prefetch: [200],
    },
  ],
  'environment variables, which win over flags': [
    (q) => `-qf ${scratchFile('queues.txt', `${q}-a\n${q}-b\n`)} -x 2 -y 2 -C 50 -D 3`,
    ({ sent, properties, bodies }) => ({
      keys: distinct(sent('basic.publish').map(({ routingKey }) => routingKey.slice(-2))),
      messages: bodies().length,
      deliveryMode: distinct(properties().map(({ deliveryMode }) => deliveryMode)),
      noAck: sent('basic.consume').map(({ noAck }) => noAck),
    }),
    { keys: ['-a', '-b'], messages: 6, deliveryMode: [2], noAck: [true, true] },
    { RABBITMQ_PERF_TEST_ENV_PREFIX: 'PT', PT_PMESSAGES: '3', PT_FLAG: 'mandatory,persistent', PT_AUTOACK: 'true' },
  ],
};

describe.skipIf(!rabbitmq.available)('PerfTest and amqpwire send alike', () => {
  let java;
  beforeAll(async () => {
    java = ['-XX:TieredStopAtLevel=1', ...(await perfTestArguments())];
  }, 600_000);

  test.each(Object.entries(CASES))(
    '%s',
    async (_, [lineFor, observe, expected, env]) => {
      const tools = {
        PerfTest: (args) => startProgram('java', [...java, ...args], { env }),
        amqpwire: (args) => startCommand(['perftest', ...args], { env }),
      };
      await Promise.all(
        Object.entries(tools).map(async ([tool, start]) => {
          const relay = await record();
          const { stdout, stderr } = await start(['-h', relay.url, ...lineFor(uniqueName()).split(' ')]).ended;
          expect(relay.sent('connection.open').length, `${tool}: ${stderr}`).toBeGreaterThan(0);
          expect.soft(observe(relay), `${tool}: ${stderr}${stdout}`).toEqual(expected);
        }),
      );
    },
    90_000,
  );
});
