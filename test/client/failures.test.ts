import { afterAll, beforeAll, describe, expect, test, vi } from 'vitest';
import { startBroker } from '../../src/broker/index.js';
import { PROTOCOLS } from '../support/recovery.js';
import { useVirtualClock } from '../support/scripted-peer.js';
import { Peer091 } from '../support/scripted-peer-091.js';
import { failureScenarios } from './failure-scenarios.js';

describe.each(PROTOCOLS)('over %s', (protocol) => {
  let broker;
  beforeAll(async () => {
    broker = await startBroker();
  });
  afterAll(() => broker.close());
  failureScenarios(() => broker.url, protocol);
});

/** A consumer whose handler throws on any body but "good", and a peer that keeps no count. */
async function failing(options = {}) {
  useVirtualClock();
  const peer = await Peer091.connected({ heartbeat: 0 });
  const counts = [];
  const noting = {
    handle({ failures, delivery }) {
      counts.push(failures);
      delivery.requeue();
    },
  };
  const handler = ({ message }) => {
    if (String(message.body) !== 'good') throw new Error('no');
  };
  const link = await peer.consumer(await peer.session(), options === 'noting' ? { retry: noting } : options, handler);
  const deliver = (body, redelivered = false) => {
    link.announce({ redelivered });
    peer.sendContent(link.channel, body);
    return peer.idle();
  };
  return { peer, counts, deliver, consumer: link.consumer };
}

test('equal messages each have their own count of failures', async () => {
  const { counts, deliver } = await failing('noting');
  for (const redelivered of [false, true, true, false, false]) await deliver('same', redelivered);
  await deliver('other', true);
  expect(counts).toEqual([1, 2, 3, 1, 1, 1]);
});

test('a failure goes back as a failed attempt after its delay, and nothing is published', async () => {
  const { peer, deliver } = await failing();
  await deliver('bad');
  await vi.advanceTimersByTimeAsync(99);
  await peer.expectNothing();
  await vi.advanceTimersByTimeAsync(101);
  expect(await peer.take()).toMatchObject([{ kind: 'basic.reject', requeue: true }]);
});

test('a policy that throws is reported, and the default applies', async () => {
  const { peer, deliver } = await failing({ retry: { handle: () => Promise.reject(new Error('oops')) } });
  await deliver('bad');
  await vi.advanceTimersByTimeAsync(200);
  expect(peer.errors.map(({ message }) => message)).toEqual(['a handler failed: no', 'the retry policy failed: oops']);
  expect(await peer.take()).toMatchObject([{ kind: 'basic.reject', requeue: true }]);
});

test('a prefetch full of failing messages is reported once, and shows in the health until one succeeds', async () => {
  const { peer, deliver, consumer } = await failing({ prefetch: 2 });
  for (let round = 0; round < 6; round++) {
    await vi.advanceTimersByTimeAsync(30_000);
    for (const body of 'ab') await deliver(body, round > 0);
  }
  expect(peer.errors.filter(({ code }) => code === 'STALLED')).toHaveLength(1);
  expect(peer.connection.health()).toMatchObject({ ok: false, problems: [{ reason: 'stalled' }] });
  expect(peer.connection.health().problems[0].handle).toBe(consumer);
  await deliver('good');
  expect(peer.connection.health()).toEqual({ ok: true, problems: [] });
});

test('closing cuts a delay short, and leaves no timer', async () => {
  const { peer, deliver, consumer } = await failing();
  await deliver('bad');
  await peer.oblige(consumer.close());
  expect(await peer.take()).toMatchObject([{ kind: 'basic.nack', requeue: true }]);
  expect(vi.getTimerCount()).toBe(0);
});
