// What every broker needs from the machine: programs, a cache folder, ports and background processes.
import { execFile, spawn, spawnSync } from 'node:child_process';
import { randomInt } from 'node:crypto';
import { once } from 'node:events';
import { closeSync, existsSync, mkdirSync, openSync, readFileSync, writeFileSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import { promisify } from 'node:util';

export const HOST = '127.0.0.1';
const PATIENCE_MS = 110_000;

/** Runs a program to its end and resolves to what it printed. `missing` tells the user how to get it. */
export async function run(program, args, { missing = 'Install it.', ...options } = {}) {
  try {
    return (await promisify(execFile)(program, args, { maxBuffer: 2 ** 26, ...options })).stdout;
  } catch (cause) {
    if (cause.code === 'ENOENT') throw new Error(`${program} was not found. ${missing}`, { cause });
    throw new Error(`${cause.message}${cause.stdout ?? ''}`, { cause });
  }
}

/** A folder of the user's cache, filled by `fill` unless an earlier call got to the end. */
export async function cached(name, fill) {
  const root = join(process.env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'amqpwire');
  const folder = join(root, name);
  const stamp = join(folder, '.installed');
  if (!existsSync(stamp)) {
    console.error(`Installing ${name} in ${root}`);
    mkdirSync(root, { recursive: true });
    await fill(folder);
    writeFileSync(stamp, '');
  }
  return folder;
}

const handedOut = new Set();

/** One free port for each name. All lie below the ephemeral range, so no client takes one while its broker restarts. */
export async function freePorts(...names) {
  const ports = {};
  for (const name of names) {
    do ports[name] = randomInt(10_000, 32_000);
    while (handedOut.has(ports[name]) || !(await canListen(ports[name])));
    handedOut.add(ports[name]);
  }
  return ports;
}

async function canListen(port) {
  const server = createServer().listen(port, HOST);
  try {
    await once(server, 'listening');
  } catch (error) {
    if (error.code === 'EADDRINUSE') return false;
    throw error;
  }
  await once(server.close(), 'close');
  return true;
}

export function isListening(port) {
  const socket = connect(port, HOST);
  return once(socket, 'connect')
    .then(
      () => true,
      () => false,
    )
    .finally(() => socket.destroy());
}

/**
 * Starts a program that outlives this one, and resolves once `isReady` holds, to plain data that names it.
 * `mark` is a piece of its command line, which tells it from a later process that was given the same id.
 */
export async function launch(program, args, { log, mark, isReady, ...options }) {
  const output = openSync(log, 'a');
  const child = spawn(program, args, { ...options, detached: true, stdio: ['ignore', output, output] });
  closeSync(output);
  await once(child, 'spawn');
  child.unref();
  try {
    await until('it to get ready', () => {
      if (child.exitCode !== null || child.signalCode) throw new Error('it exited');
      return isReady();
    });
  } catch (cause) {
    child.kill('SIGKILL');
    const lastWords = readFileSync(log, 'utf8').slice(-4000);
    throw new Error(`${program} did not start: ${cause.message}. ${log} ends:\n${lastWords}`, { cause });
  }
  return { pid: child.pid, mark };
}

function processField(pid, field) {
  const { stdout, error } = spawnSync('ps', ['-ww', '-o', `${field}=`, '-p', String(pid)], { encoding: 'utf8' });
  if (error) throw error;
  return stdout.trim();
}

export function isRunning({ pid, mark }) {
  return processField(pid, 'args').includes(mark);
}

/** Kills a launched process, if it still runs, and resolves once its ports and files are free. */
export async function end(launched) {
  if (!isRunning(launched)) return;
  process.kill(launched.pid, 'SIGKILL');
  // A zombie (Z) holds its sockets for as long as it has other threads (l).
  await until(`process ${launched.pid} to end`, () => /^(Z[^l]*)?$/.test(processField(launched.pid, 'stat')));
}

export async function until(what, holds) {
  const deadline = Date.now() + PATIENCE_MS;
  while (!(await holds())) {
    if (Date.now() > deadline) throw new Error(`gave up waiting for ${what}`);
    await delay(100);
  }
}
