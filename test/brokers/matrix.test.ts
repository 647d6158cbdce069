// The everyday jobs, with default settings, on every broker and protocol that is tested.
import { beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { connect, openRequester, openResponder, retryPolicy, sharedQueue, text } from '../../src/index.js';
import { useBroker } from '../support/brokers.js';
import { examples, runExample } from '../support/doc-examples.js';
import { eventually, Site } from '../support/site.js';
import { qpidDifferences } from './qpid-differences.js';
import { fails, range } from './rig.js';

const BOTH = ['0-9-1', '1.0'];
const PROTOCOLS = {
  rabbitmq: BOTH,
  'rabbitmq-4.1': BOTH,
  'rabbitmq-3.13': ['0-9-1'],
  activemq: ['1.0'],
  artemis: ['1.0'],
  qpid: BOTH,
};

const readme = examples.find(({ place }) => place.startsWith('README.md')).code;
const runReadme = (url, protocol) =>
  runExample(readme.replace("'amqp://localhost')", `'amqp://localhost', { protocol: '${protocol}' })`), url);

function everydayJobs(site: Site, name: string) {
  const canInspect = name !== 'activemq';

  async function open(url = site.url) {
    const errors = [];
    const connection = await connect(url, { protocol: site.protocol, onError: (error) => errors.push(error) });
    onTestFinished(() => connection.close());
    return { connection, session: await connection.openSession(), errors };
  }

  test("the README's example", async () => {
    expect((await runReadme(site.url, site.protocol)).stdout).toBe('resize cat.png { attempt: 1 }\n');
  });

  test('declaring, checking, purging and deleting a queue', async () => {
    const { session, errors } = await open();
    const queue = site.name();
    const counts = canInspect ? 0 : NaN;
    expect(await session.declareQueue(queue)).toEqual({ name: queue, messageCount: counts, consumerCount: counts });
    await site.send({ queue }, ['a', 'b']);
    await session.declareQueue(queue);
    if (!canInspect) {
      for (const call of ['checkQueue', 'purgeQueue', 'deleteQueue']) await fails(session[call](queue), 'UNSUPPORTED');
      return expect(await site.left(queue)).toEqual(['a', 'b']);
    }
    expect(await session.checkQueue(queue)).toEqual({ name: queue, messageCount: 2, consumerCount: 0 });
    expect(await session.purgeQueue(queue)).toBe(2);
    const consumer = await session.consume({ queue }, () => {});
    expect(await session.checkQueue(queue)).toMatchObject({ messageCount: 0, consumerCount: 1 });
    await consumer.close();
    await site.send({ queue }, ['c']);
    expect([await session.deleteQueue(queue), await session.deleteQueue(queue)]).toEqual([1, 0]);
    await fails(session.checkQueue(queue), 'NOT_FOUND');
    await fails(session.purgeQueue(queue), 'NOT_FOUND');
    expect(errors).toEqual([]);
  });

  test('a quorum queue is declared, or refused with the way out', async () => {
    const { connection, session, errors } = await open();
    const declared = session.declareQueue(site.name(), { type: 'quorum' });
    if (name.startsWith('rabbitmq')) await declared;
    else await fails(declared, 'UNSUPPORTED', { message: expect.stringContaining('leave out the type') });
    expect([connection.state, errors]).toEqual(['open', []]);
  });

  test('the work queue: a busy worker is passed over, and its task outlives it', async () => {
    const queue = site.name();
    const proxy = await site.proxy();
    const [busy, free] = [await open(proxy.url), await open()];
    const [started, finished] = [[], []];
    const testEnded = new Promise((resolve) => onTestFinished(resolve));
    const options = { decode: text, prefetch: 1 };
    await busy.session.consume(sharedQueue(queue), ({ value }) => started.push(value) && testEnded, options);
    await site.send({ queue }, ['long']);
    await eventually(() => started).toEqual(['long']);
    await free.session.consume(sharedQueue(queue), ({ value }) => void finished.push(value), options);
    await site.send({ queue }, ['1', '2', '3']);
    await eventually(() => finished).toEqual(['1', '2', '3']);
    proxy.refuse();
    proxy.cut();
    await eventually(() => finished).toEqual(['1', '2', '3', 'long']);
  });

  test('request and reply', async () => {
    const queue = site.name();
    const [server, client] = [await open(), await open()];
    const double = ({ value }) => (value === 'bad' ? Promise.reject(new RangeError('no')) : value + value);
    await openResponder(server.connection, sharedQueue(queue), double, { decode: text });
    const requester = await openRequester(client.connection, { queue });
    const replies = await Promise.all(range(300).map((n) => requester.request({ body: `${n}` })));
    expect(replies.map(({ body }) => String(body))).toEqual(range(300).map((n) => `${n}${n}`));
    await fails(requester.request({ body: 'bad' }), 'REMOTE_FAILED', { cause: { name: 'RangeError' } });
    expect([...server.errors, ...client.errors]).toEqual([]);
  });

  test('a handler that fails gets its message again', async () => {
    const queue = await site.queue(['flaky', 'fine']);
    const { session, errors } = await open();
    const runs = [];
    const consumer = await session.consume({ queue }, ({ message }) => {
      if (runs.push(String(message.body)) === 1) throw new Error('not yet');
    });
    await eventually(() => runs.toSorted()).toEqual(['fine', 'flaky', 'flaky']);
    await consumer.close();
    expect([errors.map(({ code }) => code), await site.left(queue)]).toEqual([['HANDLER_FAILED'], []]);
  });

  test('a message that always fails is parked', async () => {
    const queue = await site.queue([{ body: 'poison', ttl: 600_000 }]);
    const parkOn = `${queue}.parked`;
    const { session } = await open();
    await session.declareQueue(parkOn);
    const retry = retryPolicy({ parkOn, attempts: 2 });
    const consumer = await session.consume({ queue }, () => Promise.reject(new Error('never')), { retry });
    const [{ message }] = await site.take(parkOn, 1);
    await consumer.close();
    expect([String(message.body), message.ttl, await site.left(queue)]).toEqual(['poison', undefined, []]);
    expect(message.headers).toMatchObject({ 'parked-error': 'Error: never', 'parked-attempts': 2 });
  });

  test('a ttl is a time to live', async () => {
    const queue = await site.queue([{ body: 'lasting', ttl: 600_000 }]);
    const [{ message }] = await site.take(queue, 1);
    expect(message.ttl).toBeGreaterThan(500_000);
    expect(message.ttl).toBeLessThanOrEqual(600_000);
  });

  test('a break loses nothing that was confirmed', async () => {
    const queue = site.name();
    const proxy = await site.proxy();
    const { session } = await open(proxy.url);
    const received = new Set();
    await session.consume(sharedQueue(queue), ({ value }) => void received.add(value), { decode: text });
    const publisher = await session.publisher({ queue });
    await publisher.send({ body: 'before' });
    proxy.cutAfter(1500, 'toBroker');
    const outcomes = await Promise.allSettled(range(100).map((n) => publisher.send({ body: `${n}` })));
    expect(new Set(outcomes.flatMap(({ reason }) => reason?.code ?? []))).toEqual(new Set(['IN_DOUBT']));
    await publisher.send({ body: 'after' });
    const confirmed = ['before', ...range(100).flatMap((n) => (outcomes[n].reason ? [] : `${n}`)), 'after'];
    await eventually(() => confirmed.filter((body) => !received.has(body))).toEqual([]);
  });

  test('amqpwire send and receive', async () => {
    const queue = site.name();
    const lines = range(200).map(String);
    const sent = await site.cli(['send', '--queue', queue, '--declare'], { input: lines.join('\n') }).ended;
    expect(sent).toMatchObject({ code: 0, stderr: '' });
    const received = await site.cli(['receive', '--queue', queue, '--count', '199']).ended;
    expect(received).toMatchObject({ code: 0, stderr: '', lines: lines.slice(0, 199) });
    expect(await site.left(queue)).toEqual(['199']);
  });

  test('amqpwire run accounts for every message, and leaves no queue', async () => {
    const queue = site.name();
    const flags = ['--queue', queue, '--messages', '100', '--json'];
    const { code, bytes, stderr } = await site.cli(['run', ...flags]).ended;
    expect(code, stderr).toBe(0);
    expect(JSON.parse(bytes).runs[0].messages).toMatchObject({ confirmed: 100, consumed: 100, lost: 0 });
    if (canInspect) await fails((await open()).session.checkQueue(queue), 'NOT_FOUND');
    else expect(stderr).toContain(`${queue} may remain`);
  });

  if (!canInspect) return;

  test('amqpwire run learns from the broker what is left in the queue', async () => {
    const { code, bytes, stderr } = await site.cli(['run', '--consumers', '0', '--messages', '20', '--json']).ended;
    expect(code, stderr).toBe(0);
    expect(JSON.parse(bytes).runs[0].messages).toMatchObject({ confirmed: 20, queued: 20, unaccounted: 0, lost: 0 });
  });
}

for (const [name, protocols] of Object.entries(PROTOCOLS)) {
  describe(name, () => {
    const broker = useBroker(name);
    describe.runIf(broker.available).each(protocols)('%s', (protocol) => {
      const site = new Site(undefined, protocol, !name.startsWith('rabbitmq'));
      beforeAll(() => {
        site.url = broker.url;
      });
      everydayJobs(site, name);
      if (name === 'qpid') qpidDifferences(site);
    });

    if (name !== 'rabbitmq-3.13') return;
    test.runIf(broker.available)('1.0 is refused at once, with what to use instead', async () => {
      const site = new Site(broker.url, '1.0');
      const advice = expect.stringContaining("use protocol '0-9-1', or RabbitMQ 4");
      await fails(connect(site.url, { protocol: '1.0' }), 'UNSUPPORTED', { message: advice, retryable: false });
      for (const args of [['send', 'a', '--queue', 'q'], ['receive', '--queue', 'q'], ['run']]) {
        const { code, stderr } = await site.cli(args).ended;
        expect([code > 0, stderr]).toEqual([true, advice]);
      }
    });
  });
}
