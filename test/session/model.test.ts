/** Random peers, legal and illegal, against a model of what each side is owed. */
import fc from 'fast-check';
import { describe, expect, it, vi } from 'vitest';
import { amqp10, amqp091 } from '../../src/codec.js';
import { AmqpError } from '../../src/index.js';
import * as any from '../../src/testing/index.js';
import { useVirtualClock, watch } from '../support/scripted-peer.js';
import { Peer10 } from '../support/scripted-peer-10.js';
import { Peer091 } from '../support/scripted-peer-091.js';

const protocols = [
  ['0-9-1', Peer091],
  ['1.0', Peer10],
];

/** Each step acts on one of two links. Unless it waits, it shares its turn of the event loop with the next. */
const scripts = (...actions) =>
  fc.array(fc.record({ action: fc.constantFrom(...actions), on: fc.nat(1), pick: fc.nat(999), waits: fc.boolean() }), {
    maxLength: 50,
    size: 'max',
  });

const choose = (items, pick) => items[pick % items.length];

async function endAndCheckNothingIsLeft(peer) {
  peer.hangUp();
  await peer.idle();
  await vi.advanceTimersByTimeAsync(1000);
  expect(vi.getTimerCount()).toBe(0);
}

describe.each(protocols)('%s', (protocol, Peer) => {
  const is10 = protocol === '1.0';

  it('every send arrives in order, within credit and windows, and gets exactly the outcome it was given', async () => {
    useVirtualClock();
    const actions = ['send', 'send', 'send', 'accept', 'refuse', 'sleep', ...(is10 ? ['credit', 'window'] : [])];
    const property = fc.asyncProperty(
      scripts(...actions),
      fc.integer({ min: 1, max: 6 }),
      async (script, maxInFlight) => {
        const peer = await Peer.connected({ heartbeat: 0 }, { maxFrameSize: 512, frameMax: 4096 });
        const session = await peer.session({ window: 6 });
        const links = [];
        for (const _ of 'ab')
          links.push(await peer.publisher(session, { maxInFlight }, is10 ? { credit: 3 } : undefined));
        const sends = [[], []];
        const unanswered = (on) => sends[on].filter(({ arrival, given }) => arrival && !given);

        async function check() {
          await peer.idle();
          for (const link of links) {
            for (let arrival = link.receive(); arrival; arrival = link.receive()) {
              const next = sends[String(arrival.body)[0]].find((send) => !send.arrival);
              expect(String(arrival.body)).toBe(next.body);
              next.arrival = arrival;
            }
          }
          for (const [on, link] of links.entries()) {
            expect(sends[on].map(({ outcomes }) => outcomes)).toEqual(
              sends[on].map(({ given }) => (given ? [given] : [])),
            );
            expect(unanswered(on).length).toBeLessThanOrEqual(maxInFlight);
            const isAllowed =
              !is10 || (link.count < link.limit && link.session.nextIncomingId < link.session.windowEnd);
            if (isAllowed && unanswered(on).length < maxInFlight)
              expect(sends[on].filter((send) => !send.arrival)).toEqual([]);
          }
        }

        for (const { action, on, pick, waits } of script) {
          const link = links[on];
          if (action === 'send') {
            const send = {
              body: `${on}:${sends[on].length}`.padEnd(pick > 700 ? pick * (is10 ? 2 : 9) : 0),
              outcomes: [],
            };
            sends[on].push(send);
            link.publisher.write({ body: send.body }, (error) => send.outcomes.push(error?.code ?? 'accept'));
          } else if (action === 'credit' || action === 'window') {
            // What is on its way when credit shrinks is no breach, so let it land first.
            await check();
            if (action === 'credit') link.grant(pick % 6);
            else link.session.openWindow(pick % 9);
            await check();
          } else if (action === 'sleep') {
            await vi.advanceTimersByTimeAsync(pick * 1000);
          } else if (unanswered(on).length > 0) {
            const send = choose(unanswered(on), pick);
            send.given = action === 'accept' ? 'accept' : 'REFUSED';
            link[action](send.arrival);
          }
          if (waits) await check();
        }
        await check();
        await endAndCheckNothingIsLeft(peer);
        for (const [on, all] of sends.entries()) {
          const begun = links[on].count ?? all.filter(({ arrival }) => arrival).length;
          const owed = all.map(({ given }, index) => [given ?? (index < begun ? 'IN_DOUBT' : 'NOT_SENT')]);
          expect(all.map(({ outcomes }) => outcomes)).toEqual(owed);
        }
      },
    );
    await fc.assert(property);
  });

  it('the peer hears exactly what was done with each delivery, and credit neither exceeds the prefetch nor dries up', async () => {
    useVirtualClock();
    const verbs = { accepted: 'accept', released: 'requeue', rejected: 'reject' };
    const actions = ['deliver', 'deliver', 'deliver', 'accept', 'accept', 'requeue', 'reject', 'pause', 'resume'];
    const firstIds = fc.constantFrom(0, 2 ** 31 - 3, 2 ** 32 - 3);
    const all = scripts(...actions, ...(is10 ? ['abort'] : []));
    const property = fc.asyncProperty(
      all,
      fc.integer({ min: 1, max: 6 }),
      firstIds,
      async (script, prefetch, firstId) => {
        // With one channel the links must share it, which is the harder case.
        const peer = await Peer.connected({ heartbeat: 0, frameSize: 512, channelMax: 1 });
        const session = await peer.session({ firstId });
        const links = [];
        for (const _ of 'ab')
          links.push(await peer.consumer(session, { prefetch }, undefined, { initialDeliveryCount: firstId }));
        const sent = [];
        const sentOn = (on) => sent.filter((each) => each.on === on);
        const open = (on) => sentOn(on).filter(({ heard }) => !heard).length;

        function hear({ kind, deliveryTag, multiple, requeue, first, last = first, state }) {
          const isCovered = ({ id, heard }) =>
            is10
              ? (id - first) >>> 0 <= (last - first) >>> 0
              : id === deliveryTag || (multiple && id < deliveryTag && !heard);
          for (const each of sent.filter(isCovered)) {
            expect(each.heard).toBeUndefined();
            each.heard = is10 ? verbs[state.kind] : kind === 'basic.ack' ? 'accept' : requeue ? 'requeue' : 'reject';
          }
        }

        async function check() {
          for (const frame of await peer.take()) if (frame.kind !== 'flow') hear(frame);
          expect(sent.map(({ heard }) => heard)).toEqual(sent.map(({ done }) => done));
          for (const [on, { consumer, deliveries, credit = 0 }] of links.entries()) {
            const owed = sentOn(on).slice(0, consumer.paused ? deliveries.length : undefined);
            expect(deliveries.map(({ message }) => String(message.body))).toEqual(owed.map(({ body }) => body));
            expect(credit + open(on)).toBeLessThanOrEqual(prefetch);
            if (is10) expect(credit > 0).toBe(!consumer.paused && open(on) < prefetch);
          }
        }

        for (const { action, on, pick, waits } of script) {
          const link = links[on];
          const hasRoom = is10 ? link.credit > 0 : open(on) < prefetch;
          if (action === 'deliver') {
            const body = `${sent.length}`.padEnd(pick > 700 ? pick * 9 : 0);
            if (hasRoom) sent.push({ on, body, id: link.deliver(body) });
          } else if (action === 'abort') {
            if (hasRoom) link.transfer({ ...link.begin(), aborted: true });
          } else if (action === 'pause' || action === 'resume') {
            link.consumer[action]();
          } else if (link.deliveries.length > 0) {
            const delivery = choose(link.deliveries.slice(-prefetch - 1), pick);
            const record = sentOn(on)[link.deliveries.indexOf(delivery)];
            expect(delivery[action]()).toBe(record.done === undefined);
            record.done ??= action;
          }
          if (waits) await check();
        }
        await check();
        expect(peer.errors).toEqual([]);
        await endAndCheckNothingIsLeft(peer);
        expect(links.flatMap(({ deliveries }) => deliveries).filter((delivery) => delivery.accept())).toEqual([]);
      },
    );
    await fc.assert(property);
  });

  it('whatever a peer sends, every call ends, with typed errors only, and nothing is left running', async () => {
    useVirtualClock();
    // Small numbers and real names, so that frames reach the sessions and links that exist.
    const aimed = (body, pick) =>
      Object.fromEntries(
        Object.entries(body).map(([name, value]) => {
          if (name === 'consumerTag') return [name, 'c1'];
          return [
            name,
            /^(handle|first|last|remoteChannel|deliveryId|deliveryTag)$/.test(name) && !Buffer.isBuffer(value)
              ? pick % 3
              : value,
          ];
        }),
      );
    const sessionMethods = Object.keys(amqp091.methods).filter((kind) => /^(basic|channel)\./.test(kind));
    const bodies = is10
      ? fc.oneof(any.amqp10.performative(), any.amqp10.composite('flow', 'transfer', 'disposition'))
      : fc.oneof(any.amqp091.method(), any.amqp091.method(...sessionMethods), any.amqp091.method('basic.deliver'));
    const frames = fc.tuple(bodies, fc.nat(2), fc.nat(9)).chain(([body, pick, luck]) => {
      const frame = { type: is10 ? 'amqp' : 'method', channel: luck === 1 ? pick : 1 };
      const bytes = (is10 ? amqp10 : amqp091).encodeFrame({
        ...frame,
        [is10 ? 'performative' : 'method']: aimed(body, pick),
      });
      return luck === 0 ? any.damaged(bytes) : fc.constant(bytes);
    });
    const property = fc.asyncProperty(fc.array(fc.tuple(frames, fc.boolean()), { minLength: 1 }), async (script) => {
      const peer = await Peer.connected();
      const session = await peer.session();
      const incoming = await peer.consumer(session, {}, ({ message }) => message.toObject());
      const { publisher } = await peer.publisher(session);
      const calls = [
        publisher.send({ body: 'a' }),
        publisher.send({ body: 'b' }),
        session.publisher({ queue: 'other' }),
      ];
      calls.push(peer.connection.openSession(), is10 ? incoming.consumer.drain() : session.qos(5));
      const watched = [...calls, session.closed, publisher.closed, incoming.consumer.closed].map(watch);
      await peer.idle();
      peer.arrived = () => {};
      for (const [bytes, waits] of script) {
        peer.write(bytes);
        if (waits) await peer.idle();
      }
      await peer.idle();
      watched.push(watch(peer.connection.close()), watch(peer.connection.closed));
      await vi.advanceTimersByTimeAsync(31_000);
      await peer.idle();
      await vi.advanceTimersByTimeAsync(1000);
      expect([watched.filter(({ state }) => state === 'pending'), vi.getTimerCount()]).toEqual([[], 0]);
      // A slip of ours inside the reader would be reported as the peer's violation, with the slip as its cause.
      for (const error of [...peer.errors, peer.connection.error, ...watched.map(({ value }) => value)]) {
        for (let cause = error; cause instanceof Error; cause = cause.cause)
          if (!(cause instanceof AmqpError)) throw cause;
      }
    });
    await fc.assert(property);
  });
});
