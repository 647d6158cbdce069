import { expect, test } from 'vitest';
import { resolveWorkload } from '../../../src/workload/index.js';
import { mayHaveExpired } from '../../../src/workload/result/expiry.js';

/** A second for each mark, with 100 published: `.` had prompt deliveries, `S` slow ones and `_` none. */
function expired(marks, { ttl = 2500, spec = {}, ...timeline } = {}) {
  const series = [...marks].map((mark, second) => ({
    startMs: second * 1000,
    endMs: (second + 1) * 1000,
    published: 100,
    latencyMicros: mark === '_' ? {} : { endToEnd: { max: mark === 'S' ? ttl * 900 : 1000 } },
  }));
  return mayHaveExpired(resolveWorkload({ topology: { arguments: { 'x-message-ttl': ttl } }, ...spec }), {
    series,
    outages: [],
    endMs: marks.length * 1000,
    exhausted: true,
    kind: 'endToEnd',
    ...timeline,
  });
}

test.each([
  ['prompt deliveries excuse nothing', '..........', {}, 0],
  ['nor does a silence between them', '..______..', {}, 0],
  ['nor a TTL longer than the run', '...SSSSSSS', { ttl: 11_000 }, 0],
  ['a slow second excuses only what ran out around it', '......S.............', {}, 300],
  ['a slow second speaks for the silence before it', '.....___S...........', {}, 600],
  ['consumers that stopped early leave the rest to expire', '.....______', { exhausted: false }, 800],
  ['with no delivery, all that is old enough', '__________', {}, 800],
  [
    'an outage excuses its own span, and what the connection held',
    '....................',
    { outages: [{ lostAtMs: 10_100, restoredAtMs: 10_200 }], spec: { consumers: { prefetch: 7 } } },
    307,
  ],
])('%s', (_name, marks, changes, count) => expect(expired(marks, changes)).toBe(count));
