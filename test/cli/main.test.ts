import { expect, test } from 'vitest';
import { command, scratchFile } from '../support/program.js';

const preloading = (source) => ({
  env: { NODE_OPTIONS: `--require ${JSON.stringify(scratchFile('preload.cjs', source))}` },
});

test('help lists every command, and a misspelt one gets a hint', async () => {
  const { stdout } = await command(['--help']);
  const names = ['run', 'ramp', 'compare', 'report', 'merge', 'perftest', 'send', 'receive', 'broker'];
  for (const name of names) expect(stdout).toMatch(new RegExp(`^  ${name} `, 'm'));
  expect(await command(['recieve'])).toMatchObject({ code: 3, stderr: expect.stringContaining('receive?') });
  expect((await command(['help', 'send'])).stdout).toContain('--no-resend');
});

test('receive loads none of the generator, even to read a duration', async () => {
  const listing = preloading(`process.on('exit', () => {
    const sources = Object.keys(require.cache).filter((file) => file !== __filename).map((file) => require('node:fs').readFileSync(file, 'utf8'));
    console.log(JSON.stringify(['ZodError', 'YAMLError', 'Histogram', 'AmqpError'].filter((name) => sources.join().includes(name))));
  });`);
  const { code, stdout } = await command(['receive', '--timeout', '1s'], listing);
  expect([code, JSON.parse(stdout)]).toEqual([3, ['AmqpError']]);
});

test('a command that can never finish does not exit with 0', async () => {
  const stuck = preloading("require('node:fs').createReadStream = () => new (require('node:stream').PassThrough)();");
  const { code, stderr } = await command(['send', '--queue', 'jobs', '--file', 'never'], stuck);
  expect([code, stderr]).toEqual([2, expect.stringContaining('unfinished')]);
});
