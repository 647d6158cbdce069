// Feeds damaged frames to the codecs, the frame reader, the embedded broker and the client. See docs/limits.md.
import { randomInt } from 'node:crypto';
import { Worker } from 'node:worker_threads';
import { Command, InvalidArgumentError, Option } from 'commander';
import { targets } from './fuzz/targets.js';

const HANG_MILLIS = 60_000;
const HEAP_MEBIBYTES = 256;

function wholeNumber(text) {
  if (!/^\d+$/.test(text)) throw new InvalidArgumentError('It must be a whole number.');
  return Number(text);
}

const options = new Command('npm run fuzz --')
  .option('--inputs <count>', 'stop after this many inputs', wholeNumber)
  .option('--seconds <count>', 'stop after this long (default: 10, unless --inputs is given)', wholeNumber)
  .option('--seed <number>', 'the seed of the first round (default: random)', wholeNumber)
  .addOption(new Option('--target <names...>', 'what to fuzz (default: all)').choices(Object.keys(targets)))
  .parse()
  .opts();
const { inputs = Infinity, seconds = inputs === Infinity ? 10 : Infinity, seed = randomInt(2 ** 30) } = options;
const names = options.target ?? Object.keys(targets);

// The work is done in a thread, so that an endless loop or a full heap can still be reported with its seed.
const worker = new Worker(new URL('./fuzz/worker.js', import.meta.url), {
  resourceLimits: { maxOldGenerationSizeMb: HEAP_MEBIBYTES },
  workerData: { isReplay: inputs === 1 },
});
const counts = Object.fromEntries(names.map((name) => [name, 0]));
const deadline = Date.now() + seconds * 1000;
let total = 0;
let round;

function fail(problem) {
  console.error(`${round.name} failed:`, problem);
  console.error(`Replay it with: npm run fuzz -- --target ${round.name} --seed ${round.seed} --inputs 1`);
  process.exit(1);
}

worker.on('error', fail);
console.log(`Fuzzing from seed ${seed}`);
for (let index = 0; total < inputs && Date.now() < deadline; index++) {
  round = { name: names[index % names.length], seed: seed + index };
  const watchdog = setTimeout(fail, HANG_MILLIS, `a round has not ended after ${HANG_MILLIS} ms`);
  worker.postMessage(round);
  const count = await new Promise((resolve) => worker.once('message', resolve));
  clearTimeout(watchdog);
  counts[round.name] += count;
  total += count;
}
await worker.terminate();
for (const [name, count] of Object.entries(counts)) console.log(`${name.padEnd(16)}${String(count).padStart(10)}`);
const { user, system } = process.cpuUsage();
const took = `${Math.round(process.uptime())} s, ${Math.round((user + system) / 1e6)} s of CPU`;
console.log(`${total} inputs from seed ${seed} in ${took}: no crash, hang or untyped error`);
