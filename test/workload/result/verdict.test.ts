import { expect, test } from 'vitest';
import { resolveWorkload } from '../../../src/workload/index.js';
import { encodeHistogram, fastHistogram, NO_VALUES, percentilesOf } from '../../../src/workload/measure/histogram.js';
import { dropAllowance, explainMissing, historyOf } from '../../../src/workload/result/accounts.js';
import { judge } from '../../../src/workload/result/verdict.js';

const latency = (micros, count) => ({ ...NO_VALUES, count, p50: micros, p99: micros, p999: micros, max: micros });
const NOTHING =
  'refused returned notSent inDoubt inDoubtConsumed queued withheld dropped rejected unaccounted lost duplicated outOfOrder missedSchedule';
const DUE = 10_000;

/** Judges ten seconds at 1,000 a second, which were healthy but for the changes. `slow` messages took a second. */
function judged({
  spec = {},
  goals = {},
  messages: changes = {},
  slow = 0,
  sendLag = 50,
  ownLag = 50,
  busy = 0.2,
  held = {},
  backlog = 0,
  flatOut = false,
  missingShards = [],
  blindSpots = [],
  outages = [],
  gaps = [],
  stop = 'time',
}) {
  const messages = { ...Object.fromEntries(NOTHING.split(' ').map((key) => [key, 0])), ...changes };
  const { refused, returned, inDoubt, withheld, lost, missedSchedule, queued, dropped, unaccounted } = messages;
  const failures = { refused, returned, neverSent: missedSchedule, inDoubt, withheld, lost };
  const failed = Object.values(failures).reduce((total, count) => total + count);
  const consumed = DUE - failed - queued - dropped - unaccounted;
  const histogram = fastHistogram();
  histogram.recordValueWithCount(1000, consumed - slow);
  if (slow > 0) histogram.recordValueWithCount(1e6, slow);
  const downtimeMs = gaps.reduce((total, { fromMs, toMs }) => total + toMs - fromMs, 0);
  const published = DUE - missedSchedule;
  const run = {
    workload: resolveWorkload({ publishers: { rate: 1000 }, ...spec, expect: goals }),
    messages: { ...messages, published, consumed },
    service: { due: DUE, failed, errorRate: failed / DUE, failures, gaps, downtimeMs },
    rate: { published: published / 10, confirmed: (DUE - failed) / 10, consumed: consumed / 10 },
    targetRate: flatOut ? undefined : 1000,
    latencyMicros: {
      endToEnd: percentilesOf(histogram),
      sendLag: latency(sendLag, published),
      ownLag: latency(ownLag, published),
    },
    histograms: { endToEnd: encodeHistogram(histogram) },
    generator: { busy, held: { window: 0, credit: 0, socket: 0, alarm: 0, outage: 0, ...held } },
    series: [{ phase: 'measure', endMs: 10_000, backlog, depth: backlog, outstanding: backlog }],
    window: { startMs: 0, endMs: 10_000 },
    stop: { reason: stop },
    broker: {},
    outages,
  };
  histogram.destroy();
  const { verdict, limiter } = judge(run, { missingShards, doubts: [], blindSpots, notes: [] });
  return `${verdict}, ${limiter.kind}`;
}

const gap = (fromMs, toMs, atEnd?) => [{ fromMs, toMs, missing: ['confirms'], atEnd }];
const anyErrors = { errorRateBelow: '100%' };

test.each([
  ['a healthy run', { goals: { p99Below: '2ms', throughputAtLeast: 1000 } }, 'passed, none'],
  ['a missed latency', { goals: { p99Below: '500us' } }, 'failed, none'],
  ['a latency missed only through our own lag', { goals: { p99Below: '500us' }, ownLag: 800 }, 'invalid, none'],
  [
    'a latency met only because the rest were never sent',
    { goals: { p99Below: '2ms', ...anyErrors }, messages: { missedSchedule: 500 } },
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
  ['messages that reached nobody', { messages: { lost: 10_000 } }, 'invalid, none'],
  ['a broker that never came back', { outages: [{ lostAtMs: 1 }], held: { outage: 0.9 } }, 'failed, outage'],
  ['1% failed', { messages: { refused: 50, inDoubt: 50 } }, 'passed, none'],
  ...['returned', 'refused'].map((key) => [`over 1% ${key}`, { messages: { [key]: 101 } }, 'failed, refusals']),
  ...['inDoubt', 'withheld', 'missedSchedule'].map((key) => [
    `over 1% ${key}`,
    { messages: { [key]: 101 } },
    'failed, none',
  ]),
  ['every message refused', { messages: { refused: DUE } }, 'failed, refusals'],
  [
    'refusals that were meant',
    { goals: anyErrors, messages: { refused: 9000 }, gaps: gap(1000, 1e4, 'refusing') },
    'passed, refusals',
  ],
  ['an error rate at its objective', { goals: { errorRateBelow: '0.5%' }, messages: { inDoubt: 50 } }, 'failed, none'],
  ['no error where none is allowed', { goals: { errorRateBelow: 0 } }, 'passed, none'],
  [
    'messages that only our own lag left unsent',
    { messages: { missedSchedule: 500 }, ownLag: 5e5 },
    'invalid, generator',
  ],
  ['refusals while the generator fell behind', { messages: { refused: 500 }, ownLag: 5e5 }, 'failed, generator'],
  [
    'a latency met only because the rest were dropped',
    { goals: { p99Below: '2ms' }, messages: { dropped: 500 } },
    'failed, consumers',
  ],
  ['0.6% slow', { goals: { p99Below: '2ms' }, slow: 60 }, 'passed, none'],
  ['0.6% failed', { goals: { p99Below: '2ms' }, messages: { inDoubt: 60 } }, 'passed, none'],
  ['0.6% slow and 0.6% failed', { goals: { p99Below: '2ms' }, slow: 60, messages: { inDoubt: 60 } }, 'failed, none'],
  ['one failure against a maximum', { goals: { maxBelow: '1h' }, messages: { inDoubt: 1 } }, 'failed, none'],
  ['downtime that passed', { gaps: gap(1000, 5000) }, 'passed, outage'],
  ['downtime past its objective', { goals: { downtimeBelow: '4s' }, gaps: gap(1000, 5000) }, 'failed, outage'],
  [
    'an end without service',
    { goals: { ...anyErrors, downtimeBelow: '1h' }, gaps: gap(8000, 1e4, 'silent') },
    'failed, outage',
  ],
  ['a last confirm still on its way', { gaps: gap(9700, 1e4, 'silent') }, 'passed, outage'],
  ['a backlog within its objective', { goals: { backlogBelow: 100 }, backlog: 99 }, 'passed, none'],
  ['a backlog past its objective', { goals: { backlogBelow: 100 }, backlog: 100 }, 'failed, none'],
  ['a run cut short', { stop: 'interrupted' }, 'invalid, none'],
  ['a run cut short of its count', { stop: 'interrupted', spec: { messages: 1e6 } }, 'invalid, none'],
  ['a run cut short after a loss', { stop: 'interrupted', messages: { lost: 1 } }, 'failed, none'],
  ['a run without an end, stopped', { stop: 'interrupted', spec: { runFor: 'forever' } }, 'passed, none'],
  ['a backlog that an alarm cut short', { stop: 'full' }, 'failed, none'],
  ['a loss that could hide', { blindSpots: ['a limit'] }, 'passed, none'],
  [
    'a loss that could hide, where none may',
    { goals: { noMessagesLost: true }, blindSpots: ['a limit'] },
    'invalid, none',
  ],
  [
    'slow handlers behind a full queue',
    { goals: anyErrors, spec: { consumers: { handlerTime: '10ms' } }, messages: { refused: 9000 } },
    'passed, consumers',
  ],
  [
    'slow handlers that a slower broker left idle',
    { spec: { consumers: { handlerTime: '2ms' } }, messages: { missedSchedule: 9000 }, held: { window: 0.9 } },
    'failed, window',
  ],
  ['a missing shard', { missingShards: [1] }, 'invalid, none'],
])('%s', (_name, changes, expected) => expect(judged(changes)).toBe(expected));

test.each([
  [{ depth: 4, exhausted: false }, 0, { queued: 4, lost: 6 }],
  [{ depth: 50, exhausted: false }, 0, { queued: 10 }],
  [{ depth: 0, exhausted: true }, 7, { dropped: 7, lost: 3 }],
  [{ exhausted: true }, 0, { lost: 10 }],
  [{ exhausted: false }, 0, { queued: 10 }],
  [{ depth: 4, exhausted: true, idle: true }, 0, { withheld: 4, lost: 6 }],
  [{ exhausted: false, doubt: 'unreachable' }, 0, { unaccounted: 10 }],
])('ten missing messages, with the queue left as %j and %d drops allowed, are %j', (end, allowance, fates) => {
  expect(explainMissing(10, end, allowance)).toEqual({
    queued: 0,
    withheld: 0,
    dropped: 0,
    unaccounted: 0,
    lost: 0,
    ...fates,
  });
});

test.each([
  [15, 5, { queued: 10 }],
  [12, 5, { queued: 7, unaccounted: 3 }],
  [6, 2, { queued: 4, unaccounted: 2, lost: 4 }],
  [3, 50, { unaccounted: 3, lost: 7 }],
  [0, 50, { lost: 10 }],
])('ten missing messages, with %d left in the queue and %d earlier ones unseen, are %j', (depth, earlier, fates) => {
  const none = { queued: 0, withheld: 0, dropped: 0, unaccounted: 0, lost: 0 };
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
  const interval = { published: 500, mirrored: 490, outstanding: 20, latencyMicros: { endToEnd: { max: 3000 } } };
  const part = { workload: resolveWorkload({ publishers: { maxInFlight: 100 } }), publishers: 1, outages: [] };
  expect(historyOf(Array(11).fill(interval), [part, part])).toMatchObject({
    peakBacklog: 720,
    peakMirrorBacklog: 600,
  });
});
