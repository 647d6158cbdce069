import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import { expect, onTestFinished, test, vi } from 'vitest';
import { generic } from '../../src/dialects/generic.js';
import { exclusiveQueue, json, retryPolicy, sharedQueue, text } from '../../src/index.js';
import { eventually, onEmbeddedBroker } from '../support/site.js';
import { requestReplyScenarios } from './request-reply.js';
import { streamInputScenarios } from './stream-input.js';

onEmbeddedBroker((site) => {
  streamInputScenarios(site);
  requestReplyScenarios(site);

  test('the diagnostics channels follow a message and a break', async () => {
    const queue = await site.queue();
    const proxy = await site.proxy();
    const events = [];
    const summaries = {
      publish: (event) => Object.assign(event, { message: { body: 'replaced' } }).publisher.target.queue,
      outcome: ({ error }) => error?.code ?? 'confirmed',
      delivery: ({ delivery }) => String(delivery.message.body),
      settle: ({ settlement }) => settlement,
      connection: ({ event }) => event,
    };
    for (const [name, summary] of Object.entries(summaries)) {
      const listener = (event) => events.push(`${name} ${summary(event)}`);
      subscribe(`amqpwire:${name}`, listener);
      onTestFinished(() => void unsubscribe(`amqpwire:${name}`, listener));
    }
    const { connection, session } = await site.open({}, proxy.url);
    await (await session.publisher({ queue })).send({ body: 'original' });
    await session.consume({ queue }, () => {});
    await eventually(() => events.at(-1)).toBe('settle accept');
    await session.close();
    proxy.cut();
    await eventually(() => events.at(-1)).toBe('connection open');
    await connection.close();
    expect(events).toEqual([
      ...['connection open', `publish ${queue}`, 'outcome confirmed', 'delivery replaced', 'settle accept'],
      ...['recovering', 'open', 'closing', 'closed'].map((state) => `connection ${state}`),
    ]);
  });
});

test('the decoders refuse what is not UTF-8, and only that', () => {
  expect(text(Buffer.from('\ufeff\ufffd é'))).toBe('\ufeff\ufffd é');
  expect(json(Buffer.from('\ufeff{"a": [1]}\r\n'))).toEqual({ a: [1] });
  expect(() => text(Buffer.from('é', 'latin1'))).toThrow('not UTF-8');
  expect(() => json(Buffer.from('"é"', 'latin1'))).toThrow('not UTF-8');
});

test.each([
  [() => retryPolicy({ attempts: 3 }), 'parkOn must name a queue'],
  [() => retryPolicy({ parkOn: 'p', attempts: 0 }), 'attempts must be'],
  [() => retryPolicy({ parkOn: 'p', retries: 1 }), '"retries" is not known'],
  [() => retryPolicy({ parkOn: 'p', backoff: { minDelay: 10, maxDelay: 5 } }), 'maxDelay must be'],
  [() => sharedQueue(''), 'needs a name'],
  [() => exclusiveQueue({ bind: { exchange: 'x', routingKey: 'k' } }), '"routingKey" is not known'],
])('bad options are refused: %#', (make, words) => expect(make).toThrow(words));

const failureOf = (delivery, more = {}) => ({
  delivery,
  error: new Error('é'.repeat(1000)),
  stage: 'handler',
  queue: 'q',
  dialect: generic,
  signal: new AbortController().signal,
  ...more,
});

test('the backoff doubles up to its bound', async () => {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  const policy = retryPolicy({ parkOn: 'p', attempts: 9, backoff: { minDelay: 100, maxDelay: 1000 } });
  const failure = failureOf({ deliveryCount: 0 });
  for (const least of [100, 200, 400, 800, 1000, 1000]) {
    const start = Date.now();
    expect((await Promise.all([policy.handle(failure), vi.runAllTimersAsync()]))[0]).toBe('again');
    expect(Date.now() - start).toBeGreaterThanOrEqual(least);
    expect(Date.now() - start).toBeLessThanOrEqual(Math.min(1000, least * 1.5));
  }
});

test('a parked copy cannot expire, be refused for its user or go to other queues', async () => {
  const sent = [];
  const original = {
    body: 'x',
    durable: false,
    ttl: 5,
    userId: 'someone',
    headers: { CC: ['q'], 'retry-attempts': 2 },
  };
  const delivery = { deliveryCount: 0, message: { toObject: () => original }, accept: () => sent.push('accept') };
  const forward = async (_queue, copy) => sent.push(copy);
  await retryPolicy({ parkOn: 'p', attempts: 1 }).handle(failureOf(delivery, { forward }));
  const headers = {
    'parked-error': `Error: ${'é'.repeat(124)}`,
    'parked-stage': 'handler',
    'parked-attempts': 1,
    'parked-queue': 'q',
    'parked-ttl': 5,
    'parked-user-id': 'someone',
    'parked-CC': ['q'],
    'retry-attempts': 2,
  };
  expect(sent).toEqual([{ body: 'x', durable: true, headers }, 'accept']);
});
