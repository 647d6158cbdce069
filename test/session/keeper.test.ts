import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { AmqpError } from '../../src/errors.js';
import { delay, Keeper } from '../../src/session/support/keeper.js';

const BACKOFF = { minDelay: 100, maxDelay: 5000 };
const broken = new AmqpError('CONNECTION_LOST', 'connection', 'cut');
const refused = new AmqpError('NOT_FOUND', 'link', 'no such queue');
const neighbours = new AmqpError('ACCESS_REFUSED', 'session', 'meant for another link');

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

/** Each opening takes the next entry of `script`: an error to throw or a function to run. With none left it succeeds. */
function scripted(scope, hooks = {}, backoff = BACKOFF) {
  const [script, openings, losers] = [[], [], []];
  const kept = {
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
  const keeper = new Keeper(kept, backoff);
  const start = (wait = {}) => keeper.start({ doing: 'opening', scope, ...wait });
  const lose = (error, ...then) => {
    script.push(...then);
    losers.at(-1)(error);
    return vi.runAllTimersAsync();
  };
  return { keeper, kept, script, openings, losers, start, lose };
}

test('redials double up to the longest delay, each drawn from the upper half', async () => {
  const { keeper, openings, start, lose } = scripted('connection');
  await start();
  await lose(broken, ...Array(40).fill(broken));
  expect(keeper.current).toBe(42);
  for (let step = 1; step <= 41; step++) {
    const ceiling = Math.min(100 * 2 ** (step - 1), 5000);
    expect(openings[step] - openings[step - 1]).toBeGreaterThanOrEqual(ceiling / 2);
    expect(openings[step] - openings[step - 1]).toBeLessThanOrEqual(ceiling);
  }
  expect(new Set(Array.from({ length: 20 }, () => delay(BACKOFF, 2000))).size).toBe(20);
});

test('two refusals running end it, once, and everyone who waits is told', async () => {
  const { keeper, kept, openings, start, lose } = scripted('link');
  await start();
  const lost = lose(broken, refused, broken, refused, refused);
  await expect(keeper.get()).rejects.toBe(refused);
  await lost;
  expect([openings.length, kept.gaveUp.mock.calls, vi.getTimerCount()]).toEqual([5, [[refused]], 0]);
});

test('refusals do not count while it is told to be patient', async () => {
  const { keeper, start, lose } = scripted('link', { isPatient: () => true });
  await start();
  await lose(broken, refused, refused, refused);
  expect(keeper.current).toBe(5);
});

test('a refusal after a larger loss is repaired once, and after its own loss not at all', async () => {
  const { keeper, kept, start, lose } = scripted('link', { repair: vi.fn() });
  await start();
  await lose(broken, refused, broken, refused);
  await lose(new AmqpError('CLOSED_BY_PEER', 'link', 'deleted'), refused);
  expect([keeper.current, kept.repair.mock.calls]).toEqual([7, [[refused]]]);
});

test("one that opens and dies at once of a neighbour's refusal has not been refused", async () => {
  const { keeper, start, lose } = scripted('link');
  await start();
  await lose(broken, ...Array(5).fill((lost) => lost(neighbours)));
  expect(keeper.current).toBe(7);
});

test('the first opening waits out a larger loss, but not its own', async () => {
  const [link, connection] = [scripted('link'), scripted('connection')];
  for (const { script } of [link, connection]) script.push(broken);
  const outcomes = Promise.allSettled([link.start(), connection.start()]);
  await vi.runAllTimersAsync();
  expect(await outcomes).toMatchObject([{ value: 2 }, { reason: broken }]);
});

test('one that arrives after the wait has run out is discarded', async () => {
  const { keeper, kept, script, start } = scripted('link');
  script.push(() => new Promise((resolve) => setTimeout(resolve, 2000)));
  const outcome = start({ timeout: 1000 }).catch(({ code }) => code);
  await vi.runAllTimersAsync();
  expect([await outcome, keeper.current, kept.discard.mock.calls]).toEqual(['TIMEOUT', undefined, [[1]]]);
});

test('stopping during a delay leaves no timer, and opens nothing', async () => {
  const { keeper, kept, openings, losers, start } = scripted('connection');
  await start();
  losers[0](broken);
  await vi.advanceTimersByTimeAsync(10);
  expect(vi.getTimerCount()).toBe(1);
  keeper.stop(refused);
  expect(vi.getTimerCount()).toBe(0);
  await vi.runAllTimersAsync();
  expect([openings.length, kept.gaveUp.mock.calls]).toEqual([1, []]);
});

test('a late word from one that was replaced is ignored', async () => {
  const { keeper, losers, start, lose } = scripted('link');
  await start();
  await lose(broken);
  losers[0](broken);
  await vi.runAllTimersAsync();
  expect(keeper.current).toBe(2);
});

test('a link that dies each time it opens is reopened at a bounded pace', async () => {
  const { openings, start, lose } = scripted('link');
  await start();
  for (let round = 0; round < 50; round++) await lose(new AmqpError('CLOSED_BY_PEER', 'link', 'again'));
  expect(openings[50] - openings[0]).toBeGreaterThanOrEqual(48 * 100);
});
