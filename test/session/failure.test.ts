import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { AmqpError } from '../../src/errors.js';
import { FailureDesk } from '../../src/session/failure.js';

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

const unreadable = () => {
  throw new AmqpError('CODEC', 'message', 'bad properties');
};

/** A desk whose every deed is noted in `log`. */
function deskWith({ policy = undefined, refusal = undefined } = {}) {
  const [log, copies] = [[], []];
  const send = async (message) => {
    await Promise.resolve();
    if (refusal) throw refusal;
    copies.push(message);
    log.push('copied');
  };
  const session = { publisher: async () => ({ send }), close: async () => log.push('closed') };
  const desk = new FailureDesk({ openSession: async () => session }, policy, ({ message }) => log.push(message));
  const fail = (fields = {}, facts = {}, messageFields = {}) => {
    const message = {
      body: Buffer.from('x'),
      isGuarded: true,
      headers: {},
      toObject: () => ({ body: 'x' }),
      ...messageFields,
    };
    const settlers = { modify: () => log.push('requeued'), accept: () => log.push('accepted') };
    const delivery = { message, pending: true, deliveryCount: 0, redelivered: false, ...settlers, ...fields };
    return desk.handle({ delivery, error: new Error(), stage: 'handler', queue: 'q', isStream: false, ...facts });
  };
  /** Whether to handle the delivery again, and after how long. */
  const timed = async (...failure) => {
    const start = Date.now();
    const [again] = await Promise.all([fail(...failure), vi.runAllTimersAsync()]);
    return { again, waited: Date.now() - start };
  };
  return { desk, log, copies, fail, timed };
}

test('the delay grows for the message that keeps failing, and not for others', async () => {
  const { log, timed } = deskWith();
  for (let failure = 0; failure < 12; failure++) await timed();
  expect((await timed()).waited).toBeGreaterThanOrEqual(15_000);
  expect((await timed({}, {}, { messageId: 'other' })).waited).toBeLessThanOrEqual(200);
  expect(log).toEqual(Array(14).fill('requeued'));
});

test('the original is accepted only once its copy is confirmed', async () => {
  const { log, copies, timed } = deskWith();
  const headers = { kept: 1, 'x-delivery-count': 5, CC: ['other'], _AMQ_DUPL_ID: 'id' };
  await timed({ deliveryCount: 5 }, {}, { headers, annotations: { 'x-delivery-count': 5, 'x-kept': 1 } });
  expect(log).toEqual(['copied', 'accepted']);
  expect(copies).toEqual([{ body: 'x', headers: { kept: 1 }, annotations: { 'x-kept': 1 } }]);
});

test('a count that breaks have raised is reset without delay', async () => {
  const { log, timed } = deskWith();
  expect([await timed({ deliveryCount: 6 }), log]).toEqual([{ again: false, waited: 0 }, ['copied', 'accepted']]);
});

test.each([5, 6])(
  'at a count of %i, a refused copy is reported, and the message is kept and delayed',
  async (count) => {
    const { log, timed } = deskWith({ refusal: new AmqpError('REFUSED', 'message', 'full') });
    const { again, waited } = await timed({ deliveryCount: count });
    expect([again, waited >= 100, log]).toEqual([true, true, ['a failed message could not be passed on: full']]);
  },
);

test.each([
  ['from a stream', {}, { isStream: true }, {}],
  ['with a high count and no queue to copy it to', { deliveryCount: 9 }, { queue: undefined }, {}],
  ['whose count cannot be read', { redelivered: true }, {}, { toObject: unreadable }],
])('a message %s is kept here and handled again', async (_kind, ...failure) => {
  const { log, timed } = deskWith();
  const { again, waited } = await timed(...failure);
  expect([again, waited >= 100, log]).toEqual([true, true, []]);
});

test('a delivery from before a break is left to the broker', async () => {
  const { log, timed } = deskWith();
  expect([(await timed({ pending: false, deliveryCount: 5 })).again, log]).toEqual([false, []]);
});

test('a policy that throws is reported, and the default applies', async () => {
  const { log, timed } = deskWith({ policy: { handle: () => Promise.reject(new Error('oops')) } });
  await timed();
  expect(log).toEqual(['a failed message could not be passed on: oops', 'requeued']);
});

test('closing cuts delays short, and waits for a copy that is on its way', async () => {
  const { desk, log, fail } = deskWith();
  const verdicts = Promise.all([fail(), fail({ deliveryCount: 6 })]);
  await desk.close();
  expect([await verdicts, log, vi.getTimerCount()]).toEqual([[false, false], ['copied', 'accepted', 'closed'], 0]);
});
