import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { Administrator } from '../../src/connection/administrator.js';

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

const after = (millis, value?) => new Promise((resolve) => setTimeout(resolve, millis, value));

/** Its sessions are numbered, and a task is given the number in place of a topology. */
function administrator(openingTimes = []) {
  const closed = [];
  let opened = 0;
  const openSpare = () => {
    const topology = ++opened;
    return after(openingTimes.shift() ?? 0, { topology, close: async () => closed.push(topology) });
  };
  return { closed, calls: new Administrator({ openSpare }, 30_000) };
}

test('calls keep their order on one session, however slow', async () => {
  const { calls } = administrator();
  const order = [];
  for (const millis of [20_000, 1]) calls.run(async (session) => order.push([await after(millis, millis), session]));
  await vi.runAllTimersAsync();
  expect(order).toEqual([
    [20_000, 1],
    [1, 1],
  ]);
});

test('calls that stick stand aside, and their sessions close when they end', async () => {
  const { calls, closed } = administrator();
  const [onStuck, behind] = [vi.fn(), vi.fn(async (session) => session)];
  const stuck = [1, 2].map(() => calls.runOrStandAside((session) => after(20_000, session), undefined, onStuck));
  calls.run(behind);
  await vi.advanceTimersByTimeAsync(2500);
  expect([behind.mock.calls, onStuck.mock.calls.length, closed]).toEqual([[[3]], 2, []]);
  await vi.runAllTimersAsync();
  expect([await Promise.all(stuck), closed]).toEqual([
    [1, 2],
    [1, 2],
  ]);
});

test('a session that opens after its call has timed out is closed', async () => {
  const { calls, closed } = administrator([40_000]);
  const outcomes = Promise.allSettled([1, 2].map(() => calls.run(async (session) => session)));
  await vi.runAllTimersAsync();
  expect([await outcomes, closed]).toMatchObject([[{ reason: { code: 'TIMEOUT' } }, { value: 2 }], [1]]);
});
