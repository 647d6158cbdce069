import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Follower, Leader, STAGE } from '../../../src/workload/scale/council.js';

/** Shard 1 and its followers on virtual clocks. A letter takes `out` or `back` microseconds. */
function council({ count = 2, skew = 0, out = 100, back = 100, startAt = undefined } = {}) {
  const world = { now: 1e15, skew, cut: new Set(), stopped: [] };
  const letters = [];
  const seat = (index, settings = 'same') => ({
    shard: { index, count },
    settings,
    startAt,
    clock: { now: () => world.now + (index === 0 ? 0 : world.skew) },
    post: (to, letter) => world.cut.has(index) || letters.push([to, letter]),
    onStop: () => world.stopped.push(index),
  });
  const members = Array.from({ length: count }, (_, index) => new (index === 0 ? Leader : Follower)(seat(index)));
  function talk(rounds = 3) {
    for (let round = 0; round < rounds; round++) {
      for (const member of members) member.beat();
      for (let next = letters.shift(); next; next = letters.shift()) {
        world.now += next[0] === 0 ? out : back;
        members[next[0]].hear(next[1]);
      }
    }
  }
  const reach = (stage, ...who) => {
    for (const index of who) members[index].stage = stage;
    talk();
    return members.map((member) => member.common);
  };
  return { world, members, seat, talk, reach };
}

test('the true offset lies within the stated bound, however uneven the two ways are and however the clock drifts', () => {
  const micros = (max) => fc.integer({ min: 0, max });
  const signed = (max) => fc.integer({ min: -max, max });
  fc.assert(
    fc.property(signed(2e9), micros(50_000), micros(50_000), signed(100_000), (skew, out, back, drift) => {
      const { world, members, reach } = council({ skew, out, back });
      reach(STAGE.ready, 0, 1);
      const { offset } = members[1];
      expect(Math.abs(offset.micros + skew)).toBeLessThanOrEqual(offset.error);
      expect(offset.error).toBeLessThanOrEqual((out + back) / 2 + 2);
      world.skew += drift;
      reach(STAGE.drained, 0, 1);
      expect(Math.abs(offset.micros + world.skew)).toBeLessThanOrEqual(members[1].clockError);
      expect(members[1].clockError).toBeLessThanOrEqual(Math.abs(drift) + offset.error + 1);
    }),
  );
});

test('nobody starts until all are ready, and then all have one start time', () => {
  const { members, reach } = council({ count: 3 });
  expect(reach(STAGE.ready, 0, 1)).toEqual([0, 0, 0]);
  expect(members.map(({ absent }) => absent)).toEqual(['shard 3', 'the other shards', 'the other shards']);
  expect(reach(STAGE.ready, 2)).toEqual([1, 1, 1]);
  expect(members.map(({ startAt }) => startAt)).toEqual(Array(3).fill(members[0].startAt));
  expect(reach(STAGE.published, 0, 2)).toEqual([1, 1, 1]);
  expect(reach(STAGE.published, 1)).toEqual([2, 2, 2]);
});

test('with a start time, a shard that never came holds nobody up', () => {
  const { world, reach } = council({ count: 3, startAt: 5 });
  world.cut.add(2);
  expect(reach(STAGE.published, 0, 1).slice(0, 2)).toEqual([2, 2]);
});

test.each([0, 1])('when shard index %i falls silent, the other waits ten seconds and goes on', (dead) => {
  const { world, reach } = council();
  reach(STAGE.ready, 0, 1);
  world.cut.add(dead);
  expect(reach(STAGE.drained, 1 - dead)[1 - dead]).toBeLessThan(STAGE.drained);
  world.now += 11e6;
  expect(reach(STAGE.drained, 1 - dead)[1 - dead]).toBe(STAGE.drained);
});

test('one shard that stops, stops all', () => {
  const { world, members, talk } = council({ count: 3 });
  members[2].stop();
  talk();
  expect(world.stopped).toEqual([2, 0, 1]);
});

test('a shard with other settings is told so, and is neither counted nor obeyed', () => {
  const { world, members, seat, reach } = council();
  members[1] = new Follower(seat(1, 'other'));
  members[1].stop();
  expect(reach(STAGE.ready, 0, 1)).toEqual([0, 0]);
  expect(members[1].disagrees).toBe(true);
  expect(world.stopped).toEqual([1]);
});

test('letters left by an earlier run with the same id count for nothing', () => {
  const { members } = council();
  const stale = { id: 'old', settings: 'same', stage: STAGE.leaving, stopping: true, asked: 0 };
  members[0].stage = STAGE.ready;
  members[0].hear({ ...stale, shard: 1, leader: 'older' });
  members[0].beat();
  members[1].hear({ ...stale, to: 'older', now: 0, startAt: 1 });
  for (const member of members) expect(member).toMatchObject({ stopping: false, startAt: undefined });
});
