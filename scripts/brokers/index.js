// The brokers that a checkout shares: each keeps its data, and a record of how to reach it, in .brokers/NAME.
import { existsSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { activemq, activemqMirror, artemis, qpid } from './java.js';
import { rabbitmq } from './rabbitmq.js';
import { end, isRunning } from './system.js';

const kinds = new Map(
  Object.entries({
    rabbitmq: rabbitmq(),
    activemq,
    artemis,
    qpid,
    'rabbitmq-3.13': rabbitmq('3.13.7'),
    'rabbitmq-4.1': rabbitmq('4.1.3'),
    'activemq-mirror': activemqMirror,
  }),
);
export const ALL_BROKERS = [...kinds.keys()];
/** These run throughout the broker tests. The other tested ones run only during the files that ask for them. */
export const USUAL_BROKERS = ['rabbitmq', 'activemq', 'artemis'];
export const TESTED_BROKERS = [...USUAL_BROKERS, 'qpid', 'rabbitmq-3.13', 'rabbitmq-4.1'];

export function kindOf(name) {
  if (!kinds.has(name)) throw new Error(`There is no broker called "${name}". Choose from ${ALL_BROKERS.join(', ')}.`);
  return kinds.get(name);
}

export function install(name) {
  return kindOf(name).install();
}

/** Starts a broker with no data, unless it is running already, and resolves to its URLs, ports and certificates. */
export async function start(name) {
  const running = status(name);
  if (running) return running;
  await stop(name);
  const broker = await kindOf(name).start(folderOf(name));
  writeFileSync(recordOf(name), JSON.stringify(broker, null, 2));
  return broker;
}

/** What `start` resolved to, or undefined if the broker is not running. */
export function status(name) {
  const broker = recall(name);
  return broker && isRunning(broker.processes.server) ? broker : undefined;
}

/** Ends a broker and deletes its data. */
export function stop(name) {
  return discard([recall(name) ?? []].flat(), folderOf(name));
}

export async function discard(brokers, folder) {
  await Promise.all(brokers.flatMap(({ processes }) => Object.values(processes).map((launched) => end(launched))));
  rmSync(folder, { recursive: true, force: true, maxRetries: 5 });
}

function folderOf(name) {
  kindOf(name); // Refuses a name that could lead out of .brokers/.
  return fileURLToPath(new URL(`../../.brokers/${name}`, import.meta.url));
}

function recordOf(name) {
  return join(folderOf(name), 'broker.json');
}

function recall(name) {
  return existsSync(recordOf(name)) ? JSON.parse(readFileSync(recordOf(name), 'utf8')) : undefined;
}
