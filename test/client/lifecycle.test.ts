import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { Lifecycle } from '../../src/client/recovery/lifecycle.js';
import { delay } from '../../src/support/backoff.js';
import { AmqpError } from '../../src/support/errors.js';
import { onAbort } from '../../src/support/signal.js';

const BACKOFF = { minDelay: 100, maxDelay: 5000, refusalTimeout: 300_000 };
const broken = new AmqpError('CONNECTION_LOST', 'connection', 'cut');
const refused = new AmqpError('NOT_FOUND', 'link', 'no such queue');
const neighbours = new AmqpError('ACCESS_REFUSED', 'session', 'meant for another link');

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

/** Each opening takes the next entry of `script`: an error to throw or a function to run. With none left it succeeds. */
function scripted(scope, hooks = {}, backoff = BACKOFF) {
  const [script, openings, losers] = [[], [], []];
  const owner = {
    scope,
    async open(lost) {
      openings.push(Date.now());
      losers.push(lost);
      const next = script.shift();
      if (next instanceof Error) throw next;
      await next?.(lost);
      return losers.length;
    },
    discard: vi.fn(),
    gaveUp: vi.fn(),
    ...hooks,
  };
  const lifecycle = new Lifecycle(owner, backoff);
  const start = (wait = {}) => lifecycle.start({ doing: 'opening', scope, ...wait });
  const lose = (error, ...then) => {
    script.push(...then);
    losers.at(-1)(error);
    return vi.runAllTimersAsync();
  };
  return { lifecycle, owner, script, openings, losers, start, lose };
}

test('redials double up to the longest delay, each drawn from the upper half', async () => {
  const { lifecycle, openings, start, lose } = scripted('connection');
  await start();
  await lose(broken, ...Array(40).fill(broken));
  expect(lifecycle.current).toBe(42);
  for (let step = 1; step <= 41; step++) {
    const ceiling = Math.min(100 * 2 ** (step - 1), 5000);
    expect(openings[step] - openings[step - 1]).toBeGreaterThanOrEqual(ceiling / 2);
    expect(openings[step] - openings[step - 1]).toBeLessThanOrEqual(ceiling);
  }
  expect(new Set(Array.from({ length: 20 }, () => delay(BACKOFF, 2000))).size).toBe(20);
});

test('a refusal is reported at once and tried for five minutes, and then everyone who waits is told', async () => {
  const heardAt = [];
  const { lifecycle, owner, openings, start, lose } = scripted('link', { refused: () => heardAt.push(Date.now()) });
  await start();
  const lost = lose(broken, ...Array(1000).fill(refused));
  await expect(lifecycle.get()).rejects.toBe(refused);
  await lost;
  expect([heardAt, owner.gaveUp.mock.calls, vi.getTimerCount()]).toEqual([[openings[1]], [[refused]], 0]);
  expect(openings.at(-1) - openings[1]).toBeGreaterThanOrEqual(300_000);
  expect(openings.at(-2) - openings[1]).toBeLessThan(300_000);
});

test('an outage between refusals starts the five minutes again', async () => {
  const { lifecycle, start, lose } = scripted('link');
  await start();
  await lose(broken, ...Array(55).fill(refused), broken, ...Array(55).fill(refused));
  expect(lifecycle.state).toBe('open');
});

test('a break changes every state at once, and is announced afterwards', async () => {
  const log = [];
  const [first, second] = ['first', 'second'].map((name) =>
    scripted('link', {
      lost: () => log.push(`${name} lost`),
      announceLoss: () => log.push(`${name} announced beside ${second.lifecycle.state}`),
    }),
  );
  for (const { start } of [first, second]) await start();
  await Promise.all([first.lose(broken), second.lose(broken)]);
  expect(log).toEqual([
    'first lost',
    'second lost',
    'first announced beside recovering',
    'second announced beside recovering',
  ]);
});

test('a second close runs no step again, and only a timeout of its own brings the deadline forward', async () => {
  const { lifecycle, start } = scripted('link');
  await start();
  const steps = vi.fn((deadline) => new Promise((resolve) => onAbort(deadline, resolve)));
  const closes = [lifecycle.close({ timeout: 60_000 }, steps), lifecycle.close({}, steps)];
  await vi.advanceTimersByTimeAsync(30_000);
  expect([lifecycle.state, steps.mock.calls[0][0].aborted]).toEqual(['closing', false]);
  await Promise.all([...closes, lifecycle.close({ timeout: 5 }, steps), vi.advanceTimersByTimeAsync(5)]);
  expect([steps.mock.calls.length, vi.getTimerCount()]).toEqual([1, 0]);
});

test("one that opens and dies at once of a neighbour's refusal has not been refused", async () => {
  const { lifecycle, start, lose } = scripted('link');
  await start();
  await lose(broken, ...Array(5).fill((lost) => lost(neighbours)));
  expect(lifecycle.current).toBe(7);
});

test('the first opening waits out a larger loss, but not its own', async () => {
  const [link, connection] = [scripted('link'), scripted('connection')];
  for (const { script } of [link, connection]) script.push(broken);
  const outcomes = Promise.allSettled([link.start(), connection.start()]);
  await vi.runAllTimersAsync();
  expect(await outcomes).toMatchObject([{ value: 2 }, { reason: broken }]);
});

test('one that arrives after the wait has run out is discarded', async () => {
  const { lifecycle, owner, script, start } = scripted('link');
  script.push(() => new Promise((resolve) => setTimeout(resolve, 2000)));
  const outcome = start({ timeout: 1000 }).catch(({ code }) => code);
  await vi.runAllTimersAsync();
  expect([await outcome, lifecycle.current, owner.discard.mock.calls]).toEqual(['TIMEOUT', undefined, [[1]]]);
});

test('stopping during a delay leaves no timer, and opens nothing', async () => {
  const { lifecycle, owner, openings, losers, start } = scripted('connection');
  await start();
  losers[0](broken);
  await vi.advanceTimersByTimeAsync(10);
  expect(vi.getTimerCount()).toBe(1);
  lifecycle.end(refused);
  expect(vi.getTimerCount()).toBe(0);
  await vi.runAllTimersAsync();
  expect([openings.length, owner.gaveUp.mock.calls]).toEqual([1, []]);
});

test('a late word from one that was replaced is ignored', async () => {
  const { lifecycle, losers, start, lose } = scripted('link');
  await start();
  await lose(broken);
  losers[0](broken);
  await vi.runAllTimersAsync();
  expect(lifecycle.current).toBe(2);
});

test('a link that dies each time it opens is reopened at a bounded pace', async () => {
  const { openings, start, lose } = scripted('link');
  await start();
  for (let round = 0; round < 50; round++) await lose(new AmqpError('CLOSED_BY_PEER', 'link', 'again'));
  expect(openings[50] - openings[0]).toBeGreaterThanOrEqual(48 * 100);
});
