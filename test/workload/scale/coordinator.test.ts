import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Follower, Leader, STAGE } from '../../../src/workload/scale/coordinator.js';

/** Shard 1 and its followers on virtual clocks. A message takes `out` or `back` microseconds. */
function shards({ count = 2, skew = 0, out = 100, back = 100, startAt = undefined } = {}) {
  const world = { now: 1e15, skew, cut: new Set(), stopped: [] };
  const messages = [];
  const options = (index, settings = 'same') => ({
    shard: { index, count },
    settings,
    startAt,
    clock: { now: () => world.now + (index === 0 ? 0 : world.skew) },
    send: (to, message) => world.cut.has(index) || messages.push([to, message]),
    onStop: () => world.stopped.push(index),
  });
  const coordinators = Array.from(
    { length: count },
    (_, index) => new (index === 0 ? Leader : Follower)(options(index)),
  );
  function talk(rounds = 3) {
    for (let round = 0; round < rounds; round++) {
      for (const coordinator of coordinators) coordinator.tick();
      for (let next = messages.shift(); next; next = messages.shift()) {
        world.now += next[0] === 0 ? out : back;
        coordinators[next[0]].receive(next[1]);
      }
    }
  }
  const reach = (stage, ...who) => {
    for (const index of who) coordinators[index].stage = stage;
    talk();
    return coordinators.map((coordinator) => coordinator.commonStage);
  };
  return { world, coordinators, options, talk, reach };
}

test('the true offset lies within the stated bound, however uneven the two ways are and however the clock drifts', () => {
  const micros = (max) => fc.integer({ min: 0, max });
  const signed = (max) => fc.integer({ min: -max, max });
  fc.assert(
    fc.property(signed(2e9), micros(50_000), micros(50_000), signed(100_000), (skew, out, back, drift) => {
      const { world, coordinators, reach } = shards({ skew, out, back });
      reach(STAGE.ready, 0, 1);
      const { offset } = coordinators[1];
      expect(Math.abs(offset.micros + skew)).toBeLessThanOrEqual(offset.error);
      expect(offset.error).toBeLessThanOrEqual((out + back) / 2 + 2);
      world.skew += drift;
      reach(STAGE.drained, 0, 1);
      expect(Math.abs(offset.micros + world.skew)).toBeLessThanOrEqual(coordinators[1].clockError);
      expect(coordinators[1].clockError).toBeLessThanOrEqual(Math.abs(drift) + offset.error + 1);
    }),
  );
});

test('nobody starts until all are ready, and then all have one start time', () => {
  const { coordinators, reach } = shards({ count: 3 });
  expect(reach(STAGE.ready, 0, 1)).toEqual([0, 0, 0]);
  expect(coordinators.map(({ waitingFor }) => waitingFor)).toEqual(['shard 3', 'the other shards', 'the other shards']);
  expect(reach(STAGE.ready, 2)).toEqual([1, 1, 1]);
  expect(coordinators.map(({ startAt }) => startAt)).toEqual(Array(3).fill(coordinators[0].startAt));
  expect(reach(STAGE.published, 0, 2)).toEqual([1, 1, 1]);
  expect(reach(STAGE.published, 1)).toEqual([2, 2, 2]);
});

test('with a start time, a shard that never came holds nobody up', () => {
  const { world, reach } = shards({ count: 3, startAt: 5 });
  world.cut.add(2);
  expect(reach(STAGE.published, 0, 1).slice(0, 2)).toEqual([2, 2]);
});

test.each([0, 1])('when shard index %i falls silent, the other waits ten seconds and goes on', (dead) => {
  const { world, reach } = shards();
  reach(STAGE.ready, 0, 1);
  world.cut.add(dead);
  expect(reach(STAGE.drained, 1 - dead)[1 - dead]).toBeLessThan(STAGE.drained);
  world.now += 11e6;
  expect(reach(STAGE.drained, 1 - dead)[1 - dead]).toBe(STAGE.drained);
});

test('one shard that stops, stops all', () => {
  const { world, coordinators, talk } = shards({ count: 3 });
  coordinators[2].stop();
  talk();
  expect(world.stopped).toEqual([2, 0, 1]);
});

test('a shard with other settings is told so, and is neither counted nor obeyed', () => {
  const { world, coordinators, options, reach } = shards();
  coordinators[1] = new Follower(options(1, 'other'));
  coordinators[1].stop();
  expect(reach(STAGE.ready, 0, 1)).toEqual([0, 0]);
  expect(coordinators[1].disagrees).toBe(true);
  expect(world.stopped).toEqual([1]);
});

test('messages left by an earlier run with the same id count for nothing', () => {
  const { coordinators } = shards();
  const stale = { id: 'old', settings: 'same', stage: STAGE.leaving, stopping: true, asked: 0 };
  coordinators[0].stage = STAGE.ready;
  coordinators[0].receive({ ...stale, shard: 1, leader: 'older' });
  coordinators[0].tick();
  coordinators[1].receive({ ...stale, to: 'older', now: 0, startAt: 1 });
  for (const coordinator of coordinators) expect(coordinator).toMatchObject({ stopping: false, startAt: undefined });
});

test("each shard learns the sum of the others' outstanding messages", () => {
  const { coordinators, reach } = shards({ count: 3 });
  for (const [index, count] of [100, -30, -65].entries()) coordinators[index].outstanding = count;
  reach(STAGE.ready, 0, 1, 2);
  expect(coordinators.map(({ othersOutstanding }) => othersOutstanding)).toEqual([-95, 35, 70]);
});
