// Random calls on many sessions, across cuts and refusals. `npm run torture` is the long form; see docs/testing.md.
import { mkdtempSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { artemis10, rabbit10, rabbit091 } from '../rig.js';
import { judge, tally } from './judge.js';
import { playRound } from './round.js';
import { artemisStage, rabbitStage } from './stages.js';

const firstSeed = Number(process.env.TORTURE_SEED || 1);
const minutes = Number(process.env.TORTURE_MINUTES || 1.25);
if (!Number.isInteger(firstSeed) || !(minutes >= 0)) {
  throw new RangeError('TORTURE_SEED must be an integer, and TORTURE_MINUTES a number from 0 up');
}

const setups = [
  { ...rabbit091, setStage: rabbitStage },
  { ...rabbit10, setStage: rabbitStage },
  { ...artemis10, setStage: artemisStage },
];
const millisEach = (minutes * 60_000) / setups.length;

function complaint(label, seed, problems, journal) {
  const file = join(mkdtempSync(join(tmpdir(), 'amqpwire-torture-')), `seed-${seed}.jsonl`);
  writeFileSync(file, journal.map((entry) => `${JSON.stringify(entry)}\n`).join(''));
  return [
    `Seed ${seed} on ${label} broke ${problems.length} checks:`,
    ...problems.slice(0, 5),
    `The whole journal: ${file}`,
    `To play it again: TORTURE_SEED=${seed} TORTURE_MINUTES=0 npm run torture -- -t '${label}'`,
  ].join('\n\n');
}

for (const { label, broker, protocol, setStage } of setups) {
  const options = { timeout: millisEach + 180_000 };
  test.skipIf(!broker.managed)(`${label}: random calls and faults lose nothing and hang nothing`, options, async () => {
    const end = Date.now() + millisEach;
    const totals = {};
    let seed = firstSeed;
    do {
      const round = await playRound(seed, protocol, setStage);
      const problems = judge(round);
      if (problems.length > 0) expect.fail(complaint(label, seed, problems, round.journal));
      for (const [name, count] of Object.entries(tally(round))) totals[name] = (totals[name] ?? 0) + count;
      seed++;
    } while (Date.now() < end);

    if (process.env.TORTURE_MINUTES) console.log(`${label}, seeds ${firstSeed} to ${seed - 1}:`, totals);
    expect(totals.confirmed).toBeGreaterThan(0);
    expect(totals.handled).toBeGreaterThan(0);
  });
}
