import { expect, test } from 'vitest';
import { resolveWorkload } from '../../../src/workload/index.js';
import { NO_VALUES } from '../../../src/workload/measure/histogram.js';
import { dropAllowance, explainMissing, historyOf } from '../../../src/workload/result/accounts.js';
import { judge } from '../../../src/workload/result/verdict.js';

const latency = (micros) => ({ ...NO_VALUES, count: 10_000, p50: micros, p99: micros, p999: micros, max: micros });
const NOTHING =
  'refused returned notSent inDoubt queued dropped unaccounted lost duplicated outOfOrder missedSchedule'.split(' ');

/** Judges ten healthy seconds at 1,000 a second, but for the changes. */
function judged({
  goals = {},
  messages = {},
  endToEnd = 1000,
  sendLag = 50,
  ownLag = 50,
  busy = 0.2,
  held = {},
  backlog = 0,
  flatOut = false,
  missingShards = [],
  outages = [],
}) {
  const run = {
    workload: resolveWorkload({ expect: goals }),
    messages: {
      ...Object.fromEntries(NOTHING.map((key) => [key, 0])),
      published: 10_000,
      consumed: 10_000,
      ...messages,
    },
    rate: { published: 1000, consumed: 1000 },
    targetRate: flatOut ? undefined : 1000,
    latencyMicros: { endToEnd: latency(endToEnd), sendLag: latency(sendLag), ownLag: latency(ownLag) },
    generator: { busy, held: { window: 0, credit: 0, socket: 0, alarm: 0, outage: 0, ...held } },
    series: [{ phase: 'measure', endMs: 10_000, backlog }],
    window: { startMs: 0, endMs: 10_000 },
    stop: { reason: 'time' },
    broker: {},
    outages,
  };
  const { verdict, limiter } = judge(run, { missingShards, doubts: [], notes: [] });
  return `${verdict}, ${limiter.kind}`;
}

test.each([
  ['a healthy run', { goals: { p99Below: '2ms', throughputAtLeast: 1000 } }, 'passed, none'],
  ['a missed latency', { goals: { p99Below: '500us' } }, 'failed, none'],
  ['a latency missed only through our own lag', { goals: { p99Below: '500us' }, ownLag: 800 }, 'invalid, none'],
  [
    'a latency met only because the rest were never sent',
    { goals: { p99Below: '2ms' }, messages: { missedSchedule: 500 } },
    'failed, none',
  ],
  [
    'a latency met only because the rest are still queued',
    { goals: { p99Below: '2ms' }, messages: { queued: 500 } },
    'failed, none',
  ],
  ['a loss, with no objectives', { messages: { lost: 1 } }, 'failed, none'],
  ['a loss that is tolerated', { goals: { noMessagesLost: false }, messages: { lost: 1 } }, 'passed, none'],
  ['a loss that cannot be ruled out', { messages: { unaccounted: 1 } }, 'invalid, none'],
  ['a duplicate', { messages: { duplicated: 1 } }, 'passed, none'],
  ['a forbidden duplicate', { goals: { noDuplicates: true }, messages: { duplicated: 1 } }, 'failed, none'],
  ['a backlog', { messages: { queued: 4000 }, backlog: 4000 }, 'passed, consumers'],
  ['a loss while the generator fell behind', { messages: { lost: 1 }, sendLag: 5e5, ownLag: 5e5 }, 'failed, generator'],
  ['a generator that fell behind', { sendLag: 5e5, ownLag: 5e5 }, 'invalid, generator'],
  [
    'a saturated generator that fills its own window',
    { sendLag: 5e6, busy: 0.99, held: { window: 0.5 } },
    'invalid, generator',
  ],
  [
    'a broker that held us back',
    { goals: { throughputAtLeast: 2000 }, sendLag: 5e6, held: { window: 0.1, credit: 0.8 } },
    'failed, credit',
  ],
  ['an alarm', { sendLag: 5e6, held: { alarm: 0.5 } }, 'passed, alarm'],
  ['our ceiling, flat out', { flatOut: true, busy: 0.99 }, 'passed, generator'],
  [
    'a rate missed at our ceiling',
    { goals: { throughputAtLeast: 2000 }, flatOut: true, busy: 0.99 },
    'invalid, generator',
  ],
  ['messages that reached nobody', { messages: { consumed: 0, lost: 10_000 } }, 'invalid, none'],
  ['a broker that never came back', { outages: [{ lostAtMs: 1 }], held: { outage: 0.9 } }, 'failed, outage'],
  ['a missing shard', { missingShards: [1] }, 'invalid, none'],
])('%s', (_name, changes, expected) => expect(judged(changes)).toBe(expected));

test.each([
  [{ depth: 4, exhausted: false }, 0, { queued: 4, lost: 6 }],
  [{ depth: 50, exhausted: false }, 0, { queued: 10 }],
  [{ depth: 0, exhausted: true }, 7, { dropped: 7, lost: 3 }],
  [{ exhausted: true }, 0, { lost: 10 }],
  [{ exhausted: false }, 0, { queued: 10 }],
  [{ exhausted: false, doubt: 'unreachable' }, 0, { unaccounted: 10 }],
])('ten missing messages, with the queue left as %j and %d drops allowed, are %j', (end, allowance, fates) => {
  expect(explainMissing(10, end, allowance)).toEqual({ queued: 0, dropped: 0, unaccounted: 0, lost: 0, ...fates });
});

test.each([
  [15, 5, { queued: 10 }],
  [12, 5, { queued: 7, unaccounted: 3 }],
  [6, 2, { queued: 4, unaccounted: 2, lost: 4 }],
  [3, 50, { unaccounted: 3, lost: 7 }],
  [0, 50, { lost: 10 }],
])('ten missing messages, with %d left in the queue and %d earlier ones unseen, are %j', (depth, earlier, fates) => {
  const none = { queued: 0, dropped: 0, unaccounted: 0, lost: 0 };
  expect(explainMissing(10, { depth, exhausted: false }, 0, earlier)).toEqual({ ...none, ...fates });
});

test('a limit excuses only the drops that it could have caused', () => {
  const allowed = (settings, clues) =>
    dropAllowance(resolveWorkload({ topology: { arguments: settings } }), {
      peakBacklog: 150,
      handlerFailures: 0,
      ...clues,
    });
  expect(allowed({})).toBe(0);
  expect(allowed({ 'x-max-length': 1_000_000 })).toBe(0);
  expect(allowed({ 'x-max-length': 100 })).toBe(50);
  expect(allowed({ 'x-max-length': 100, 'x-overflow': 'reject-publish' })).toBe(0);
  expect(allowed({ 'x-max-length-bytes': '120KiB' })).toBe(30);
});

test('the backlog of a long run is bounded by its series, not by all that it published', () => {
  const interval = { published: 500, mirrored: 490, backlog: 20, latencyMicros: { endToEnd: { max: 3000 } } };
  const part = { workload: resolveWorkload({ publishers: { maxInFlight: 100 } }), publishers: 1, outages: [] };
  expect(historyOf(Array(11).fill(interval), [part, part])).toMatchObject({
    peakBacklog: 720,
    peakMirrorBacklog: 600,
  });
});
