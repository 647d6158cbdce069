// One Node client on one job. Like the drivers in ../native, it prints a line of JSON and then stands still
// until its input closes, so that the runner can compare its counts with the far end's and read its peak memory.
import { readFileSync, writeSync } from 'node:fs';

const spec = JSON.parse(process.argv[2]);

async function run() {
  if (spec.isBare) return (await import('./socket.js')).moveBytes(spec);
  if (spec.job === 'import') return (await import('./footprint.js')).importTime(spec);
  if (spec.job === 'encode' || spec.job === 'decode') return (await import('./codecs.js')).timeCodec(spec);
  const jobs = {
    ...(await import('./throughput.js')),
    ...(await import('./latency.js')),
    ...(await import('./footprint.js')),
    ...(await import('./shell.js')),
  };
  return jobs[spec.job](await import(`./clients/${spec.client}.js`), spec);
}

writeSync(1, `${JSON.stringify(await run())}\n`);
readFileSync(0);
process.exit();
