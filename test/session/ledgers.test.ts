/** A 0-9-1 channel's two ledgers, each against a model of the broker at the other end. */
import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { ByteWriter } from '../../src/codec/byte-writer.js';
import { FrameDecoder } from '../../src/codec.js';
import { AmqpError } from '../../src/index.js';
import { Confirms } from '../../src/session/amqp091/confirms.js';
import { UNMATCHABLE } from '../../src/session/amqp091/fingerprint.js';
import { Settlements } from '../../src/session/amqp091/settlements.js';
import { Send } from '../../src/session/links.js';

const steps = (...kinds) => fc.array(fc.tuple(fc.constantFrom(...kinds), fc.nat(999)), { maxLength: 80, size: 'max' });

describe('Confirms', () => {
  const ALTERED = -1;
  const unroutable = new AmqpError('UNROUTABLE', 'message', 'returned');

  /** The broker routes in order, returns what it cannot route at that moment, and answers later in any order. */
  function run(script, { looks, isUnroutable, printOfReturn = (message) => message.fingerprint }) {
    const confirms = new Confirms();
    const messages = [];
    const owner = { settled: (send, error) => send.context.outcomes.push(error?.code ?? 'accepted') };
    let routed = 0;
    const route = () => {
      const message = messages[routed];
      if (message === undefined) return;
      routed++;
      if (message.isReturned) confirms.returned(printOfReturn(message), unroutable);
    };
    const answer = (pick, multiple, isAck) => {
      const open = messages.slice(0, routed).filter((message) => message.answer === undefined);
      const target = open[pick % open.length];
      if (target === undefined) return;
      const covered = multiple ? open.filter(({ tag }) => tag <= target.tag) : [target];
      if (!isAck && covered.some(({ isReturned }) => isReturned)) return;
      for (const message of covered) message.answer = isAck ? 'accepted' : 'REFUSED';
      confirms.answer(target.tag, multiple, isAck);
    };
    confirms.start();
    for (const [kind, pick] of script) {
      if (kind === 'route') route();
      else if (kind !== 'publish') answer(pick, pick > 700, kind === 'ack');
      else {
        const tag = messages.length + 1;
        const fingerprint = looks(tag, pick);
        const message = { tag, fingerprint, isReturned: isUnroutable(fingerprint, pick), outcomes: [] };
        messages.push(message);
        confirms.published(Object.assign(new Send(() => {}, message), { owner, fingerprint }));
      }
    }
    while (routed < messages.length) route();
    for (const _ of messages) answer(0, false, true);
    return messages;
  }

  it('a disowned send that is published again hears only of its second copy', () => {
    const confirms = new Confirms();
    const outcomes = [];
    const [first, second] = [1, 2].map(() => ({ settled: (_send, error) => outcomes.push(error?.code ?? 'accepted') }));
    const send = new Send(() => {}, undefined);
    confirms.start();
    confirms.published(Object.assign(send, { owner: first, fingerprint: 1 }));
    expect(confirms.removeSendsOf(first)).toEqual([send]);
    confirms.published(Object.assign(send, { owner: second, fingerprint: 2 }));
    confirms.returned(1, unroutable);
    confirms.answer(1, false, true);
    expect(outcomes).toEqual([]);
    confirms.answer(2, false, true);
    expect(outcomes).toEqual(['accepted']);
  });

  const scripts = steps('publish', 'publish', 'publish', 'route', 'route', 'route', 'ack', 'ack', 'nack');

  it.each([
    ['all differ', (tag) => tag, (_print, pick) => pick % 3 === 0],
    ['look alike and share their fate', (_tag, pick) => 1 + (pick % 3), (print) => print === 1],
  ])('messages that %s each get their true outcome, once', (_name, looks, isUnroutable) => {
    fc.assert(
      fc.property(scripts, (script) => {
        for (const { isReturned, answer, outcomes } of run(script, { looks, isUnroutable })) {
          expect(outcomes).toEqual([isReturned ? 'UNROUTABLE' : answer]);
        }
      }),
      { numRuns: 500 },
    );
  });

  it.each([
    ['as they were sent', undefined],
    ['altered', (message) => (message.tag % 2 === 0 ? ALTERED : message.fingerprint)],
  ])('among lookalikes returned %s, no outcome is wrong, though some are in doubt', (_name, printOfReturn) => {
    const broker = {
      looks: (_tag, pick) => [1, 2, 1, 2, 1, 2, UNMATCHABLE][pick % 7],
      isUnroutable: (_print, pick) => pick % 5 < 2,
      printOfReturn,
    };
    fc.assert(
      fc.property(scripts, (script) => {
        for (const { isReturned, answer, outcomes } of run(script, broker)) {
          expect([[isReturned ? 'UNROUTABLE' : answer], ['IN_DOUBT']]).toContainEqual(outcomes);
        }
      }),
      { numRuns: 1000 },
    );
  });

  it('an answer to a message that was never published is a violation', () => {
    const confirms = new Confirms();
    confirms.start();
    expect(() => confirms.answer(1, false, true)).toThrow(/never published/);
  });
});

describe('Settlements', () => {
  function channel() {
    const deferred = [];
    const output = Object.assign(new ByteWriter(), { commit() {}, pace() {}, defer: (batch) => deferred.push(batch) });
    const endTurn = () => {
      for (const batch of deferred.splice(0)) batch.flush();
      return new FrameDecoder('0-9-1').push(output.cut()).map(({ method }) => method);
    };
    return { settlements: new Settlements(output, 1), endTurn };
  }

  it('the broker hears exactly what was done with each delivery, and of no other', () => {
    fc.assert(
      fc.property(steps('deliver', 'deliver', 'skip', 'accept', 'accept', 'requeue', 'reject', 'turn'), (script) => {
        const { settlements, endTurn } = channel();
        const [done, heard] = [new Map(), new Map()];
        const delivered = [];
        let tag = 0;
        for (const [kind, pick] of [...script, ['turn']]) {
          const held = delivered.filter((each) => !done.has(each));
          if (kind === 'skip') tag++;
          else if (kind === 'deliver') settlements.delivered(delivered[delivered.push(++tag) - 1], 'link');
          else if (kind !== 'turn' && held.length > 0) {
            const chosen = held[pick < 400 ? 0 : pick % held.length];
            done.set(chosen, kind);
            settlements.settle(chosen, kind);
          } else {
            for (const { kind, deliveryTag, multiple, requeue } of endTurn()) {
              const open = delivered.filter((each) => !heard.has(each));
              expect(open).toContain(deliveryTag);
              const verb = kind === 'basic.ack' ? 'accept' : requeue ? 'requeue' : 'reject';
              for (const each of multiple ? open.filter((one) => one <= deliveryTag) : [deliveryTag])
                heard.set(each, verb);
            }
            expect(heard).toEqual(done);
          }
        }
      }),
      { numRuns: 500 },
    );
  });

  it('a run of accepts, in any order, costs one frame', () => {
    const tags = [1, 2, 3, 4, 5, 6];
    fc.assert(
      fc.property(fc.shuffledSubarray(tags, { minLength: 6 }), (order) => {
        const { settlements, endTurn } = channel();
        for (const tag of tags) settlements.delivered(tag, 'link');
        for (const tag of order) settlements.settle(tag, 'accept');
        expect(endTurn()).toEqual([{ kind: 'basic.ack', deliveryTag: 6, multiple: true }]);
      }),
      { numRuns: 30 },
    );
  });
});
