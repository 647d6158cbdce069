import fc from 'fast-check';
import { expect, test } from 'vitest';
import { NO_VALUES } from '../../../src/workload/measure/histogram.js';
import { Silences } from '../../../src/workload/measure/silences.js';
import { findGaps } from '../../../src/workload/result/downtime.js';

const MS = 1000;

/** One part's record of confirms. Each message is [sent, answered, how], in milliseconds; without an answer it waits. */
function confirms(messages, endMs = 10_000) {
  const silences = new Silences(100);
  silences.start(0);
  const events = messages.flatMap(([sent, answered, how]) => [
    [sent, (now) => silences.wait(now)],
    ...(answered === undefined
      ? []
      : [[answered, (now) => (how ? silences.giveUp(now, how === 'refused') : silences.confirmed(now))]]),
  ]);
  for (const [ms, act] of events.sort(([a], [b]) => a - b)) act(ms * MS);
  return silences.finish(endMs * MS, (time) => time / MS);
}

function gaps(records, { pauses = [], quickestMs = 1, id = 'confirms', starved = [] } = {}) {
  const parts = records.map((silences) => ({ pauses, paths: [{ silences: { [id]: silences } }] }));
  const latencyMicros = { confirm: { ...NO_VALUES, count: 1, min: quickestMs * MS } };
  return findGaps(parts, [starved], { latencyMicros }).map(
    ({ fromMs, toMs, atEnd }) => `${fromMs}-${toMs}${atEnd ? ` ${atEnd}` : ''}`,
  );
}

const prompt = (...times) => times.map((ms) => [ms, ms + 1]);
const refused = (...times) => times.map((ms) => [ms, ms + 1, 'refused']);

// biome-ignore format: one case on each line
test.each([
  ['a slow schedule is no gap', [prompt(0, 3000, 6000)], []],
  ['a gap begins when something first waits', [[...prompt(0), [2000, 5000]]], ['2000-5000']],
  ['refusals do not end it', [[...prompt(0), ...refused(100, 300, 500), ...prompt(700)]], ['100-701']],
  ['a lull after a refusal is not counted', [[...prompt(0), ...refused(100), ...prompt(9000)]], []],
  ['a message that is never answered keeps it open', [[...prompt(0), [4000]]], ['4000-10000 silent']],
  ['refusals at the end last until the last of them', [[...prompt(0), ...refused(100, 2000)]], ['100-2001 refusing']],
  ["another part's confirms interrupt it", [[[1000, 5000]], prompt(2999, 3199)], ['1000-3000', '3200-5000']],
  ['a part with nothing to send does not hide it', [[[1000, 5000]], prompt(0, 8000)], ['1000-5000']],
])('%s', (_name, parts, expected) => {
  expect(gaps(parts.map((messages) => confirms(messages)))).toEqual(expected);
});

test('a part that is served all along means that the queue is up', () => {
  const steady = prompt(...Array.from({ length: 100 }, (_, index) => index * 100));
  expect(gaps([confirms([[1000, 5000]]), confirms(steady)])).toEqual([]);
});

test("neither the generator's own pause nor a slow link is a gap", () => {
  const record = confirms([[1000, 2000]]);
  expect(gaps([record])).toEqual(['1000-2000']);
  expect(gaps([record], { pauses: [{ fromMs: 1010, toMs: 1990 }] })).toEqual([]);
  expect(gaps([record], { quickestMs: 900 })).toEqual([]);
});

test('idle consumers are without service only if the ledger has messages for them', () => {
  const silences = new Silences(0);
  silences.start(0);
  silences.busyUntil(4000 * MS);
  const record = silences.finish(9000 * MS, (time) => time / MS);
  expect(gaps([record], { id: 'queue 0' })).toEqual([]);
  expect(gaps([record], { id: 'queue 0', starved: ['queue 0'] })).toEqual(['4000-9000 silent']);
});

test('dealing the same messages over several parts finds the same outage', () => {
  const ms = (min, max) => fc.integer({ min, max });
  fc.assert(
    fc.property(ms(100, 4000), ms(400, 4000), ms(1, 5), (from, length, parts) => {
      const to = from + length;
      const messages = Array.from({ length: 900 }, (_, index) => index * 10).map((sent) => [
        sent,
        sent >= from && sent < to ? to + 1 : sent + 1,
      ]);
      const dealt = Array.from({ length: parts }, (_, part) =>
        messages.filter((_one, index) => index % parts === part),
      );
      expect(gaps(dealt.map((some) => confirms(some)))).toEqual([`${Math.ceil(from / 10) * 10}-${to + 1}`]);
    }),
  );
});
