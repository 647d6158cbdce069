// Runs the installed package wherever Node programs run.
import { execFile } from 'node:child_process';
import { copyFileSync, mkdirSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { promisify } from 'node:util';

const TOOLS = ['jest@30', 'esbuild@0', 'bun@1', 'deno@2'];

const program = `
import * as amqpwire from 'amqpwire';
import roundTrip from './round-trip.cjs';
roundTrip(amqpwire, process.env.AMQP_URL).then(() => console.log('done'));
`;

/** With the embedded broker inside the test, as users run it. */
const jestTest = `
test('a round trip', async () => {
  const broker = await require('amqpwire/broker').startBroker();
  await require('./round-trip.cjs')(require('amqpwire'), broker.url).finally(() => broker.close());
  expect(typeof require('amqpwire/codec').FrameDecoder).toBe('function');
}, 60000);
`;

export async function tryRuntimes(folder) {
  const broker = await createRequire(join(folder, 'package.json'))('amqpwire/broker').startBroker();
  const env = { ...process.env, AMQP_URL: broker.url, DENO_NO_UPDATE_CHECK: '1', DO_NOT_TRACK: '1' };
  const run = (command, ...args) => promisify(execFile)(command, args, { cwd: folder, env, timeout: 300_000 });
  const tool = (name, ...args) => run(join(folder, 'node_modules/.bin', name), ...args);
  const expectDone = async (what, running) => {
    const { stdout } = await running;
    if (stdout.trim() !== 'done') throw new Error(`${what} printed ${JSON.stringify(stdout)}`);
    console.log(`runs ${what}`);
  };
  try {
    await run('npm', 'install', '--no-audit', '--no-fund', ...TOOLS);
    copyFileSync(new URL('round-trip.cjs', import.meta.url), join(folder, 'round-trip.cjs'));
    writeFileSync(join(folder, 'program.mjs'), program);
    writeFileSync(join(folder, 'round-trip.test.js'), jestTest);

    await tool('jest', '--transform={}', '--no-watchman', 'round-trip.test.js');
    console.log('runs under Jest, with no transform');
    // Beside the install, where the bundle can find no package.
    const bundle = join(folder, '../bundle/program.cjs');
    mkdirSync(join(bundle, '..'));
    await tool('esbuild', 'program.mjs', '--bundle', '--minify', '--platform=node', `--outfile=${bundle}`);
    await expectDone('in an esbuild bundle', run(process.execPath, bundle));
    await expectDone('on Bun', tool('bun', 'program.mjs'));
    await expectDone('on Deno', tool('deno', 'run', '--allow-net', '--allow-env', '--allow-read', 'program.mjs'));
  } finally {
    await broker.close();
  }
}
