import { expect, test } from 'vitest';
import { Clock } from '../../../src/workload/engine/clock.js';
import { Pacer } from '../../../src/workload/engine/pacer.js';

test('tasks run in order of time, never early, even when a later one was waiting first', async () => {
  const clock = new Clock();
  const pacer = new Pacer(clock);
  const start = clock.now();
  const times = Array.from({ length: 300 }, (_, n) => start + ((n * 7919) % 20_000));
  const ran = [];
  await new Promise((done) => {
    pacer.at(start + 3600e6, { wakeAt: 0, run: () => ran.push({ time: 'too soon' }) });
    for (const time of times)
      pacer.at(time, { wakeAt: 0, run: (now) => ran.push({ time, now }) === times.length && done(undefined) });
  });
  pacer.close();
  expect(ran.map(({ time }) => time)).toEqual(times.sort((a, b) => a - b));
  expect(ran.filter(({ time, now }) => now < time)).toEqual([]);
});

test('a task that is always due leaves turns for the event loop', async () => {
  const pacer = new Pacer(new Clock());
  let turns = 0;
  pacer.at(0, {
    wakeAt: 0,
    run() {
      turns++;
      pacer.at(0, this);
    },
  });
  await new Promise((resolve) => setTimeout(() => setImmediate(resolve), 5));
  pacer.close();
  expect(turns).toBeGreaterThan(0);
});

test('a shared clock reading does not outlive the callback that took it', async () => {
  const clock = new Clock();
  const first = clock.recent();
  expect(clock.recent()).toBe(first);
  await new Promise((resolve) => setTimeout(resolve, 2));
  expect(clock.recent()).toBeGreaterThan(first);
});
