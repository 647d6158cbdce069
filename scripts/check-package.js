// Installs the package as users do, from a tarball and from the repository's last commit, and uses each install:
// on Node, under Jest, in an esbuild bundle, and on Bun and Deno.
import { execFileSync } from 'node:child_process';
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { tryRuntimes } from './check-package/runtimes.js';

const run = (cwd, command, ...args) =>
  execFileSync(command, args, { cwd, encoding: 'utf8', stdio: ['ignore', 'pipe', 'inherit'] });
const tool = (name) => resolve('node_modules/.bin', name);

const typed = `
import { AmqpError, type Connection, connect } from 'amqpwire';
import { startBroker } from 'amqpwire/broker';
import { amqp10 } from 'amqpwire/codec';
import { runWorkload } from 'amqpwire/workload';

export async function use(): Promise<[Connection, Buffer, string, unknown]> {
  const broker = await startBroker();
  const connection = await connect(broker.url, { protocol: '1.0' });
  const publisher = await (await connection.openSession()).publisher({ queue: 'jobs' });
  await publisher.send({ body: 'x', subject: 'only on 1.0' });
  // @ts-expect-error Only 0-9-1 has an app id.
  await publisher.send({ body: 'x', appId: 'a' });
  return [connection, amqp10.encodeValue(1), (await runWorkload({})).verdict, AmqpError];
}
`;

const loading = `
import assert from 'node:assert';
import { createRequire } from 'node:module';
const require = createRequire(import.meta.url);
const entries = { '': 'connect', '/codec': 'FrameDecoder', '/broker': 'startBroker', '/workload': 'runWorkload' };
for (const [entry, name] of Object.entries(entries)) {
  assert.equal(typeof (await import('amqpwire' + entry))[name], 'function');
  assert.equal(typeof require('amqpwire' + entry)[name], 'function');
}
const builds = [(await import('amqpwire')).AmqpError, require('amqpwire').AmqpError];
assert.notEqual(builds[0], builds[1]);
for (const Made of builds) for (const Asked of builds) assert(new Made('CLOSED', 'link', '') instanceof Asked);
assert(!(new Error('') instanceof builds[0]));
`;

function tryInstall(folder, source) {
  mkdirSync(folder);
  writeFileSync(join(folder, 'package.json'), '{ "private": true }');
  const { devDependencies } = JSON.parse(readFileSync('package.json', 'utf8'));
  run(folder, 'npm', 'install', '--no-audit', '--no-fund', source, `@types/node@${devDependencies['@types/node']}`);
  for (const protocol of ['0-9-1', '1.0']) {
    const flags = ['--protocol', protocol, '--messages', '2000', '--json'];
    const { messages } = JSON.parse(run(folder, 'npx', '--no', 'amqpwire', 'run', ...flags)).runs[0];
    if (messages.consumed !== 2000) throw new Error(`the installed command consumed ${messages.consumed} of 2000`);
  }
  writeFileSync(join(folder, 'load.mjs'), loading);
  run(folder, process.execPath, 'load.mjs');
  for (const file of ['use.mts', 'use.cts']) writeFileSync(join(folder, file), typed);
  const flags = ['--noEmit', '--strict', '--module', 'nodenext', '--target', 'esnext', '--types', 'node'];
  execFileSync(tool('tsc'), [...flags, 'use.mts', 'use.cts'], { cwd: folder, stdio: 'inherit' });
  console.log(`installs and runs from ${source}`);
}

const scratch = mkdtempSync(join(tmpdir(), 'amqpwire-package-'));
try {
  const tarball = join(scratch, run('.', 'npm', 'pack', '--silent', '--pack-destination', scratch).trim());
  execFileSync(tool('publint'), ['run', '--strict', tarball], { stdio: 'inherit' });
  execFileSync(tool('attw'), [tarball, '--format', 'ascii', '--no-emoji'], { stdio: 'inherit' });
  tryInstall(join(scratch, 'from-tarball'), tarball);
  await tryRuntimes(join(scratch, 'from-tarball'));
  tryInstall(join(scratch, 'from-git'), `git+${pathToFileURL('.')}`);
} finally {
  rmSync(scratch, { recursive: true, force: true });
}
