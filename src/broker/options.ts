import { isTable } from '../codec/values.js';
import { invalidArgument } from '../support/errors.js';
import { checkKeys, checkRange } from '../support/options.js';
import type { BrokerOptions } from './api.js';
import type { Definitions } from './definitions.js';

/** The options, checked, as plain data that can be sent to a worker thread. */
export interface Settings {
  port: number;
  memoryLimit: number;
  definitions: Definitions;
}

const NO_DEFINITIONS: Definitions = {
  vhosts: [],
  users: [],
  topic_permissions: [],
  policies: [],
  queues: [],
  exchanges: [],
  bindings: [],
};

export async function settingsOf(options: BrokerOptions): Promise<Settings> {
  checkKeys('the broker options', options, ['port', 'memoryLimit', 'vhosts', 'users', 'definitions'], 'connection');
  const { port = 0, memoryLimit = 256 * 2 ** 20, vhosts = [], users = {}, definitions } = options;
  const isText = (value: unknown): boolean => typeof value === 'string';
  if (!Array.isArray(vhosts) || !vhosts.every(isText))
    throw invalidArgument('vhosts must be a list of names', 'connection');
  if (!isTable(users) || !Object.values(users).every(isText)) {
    throw invalidArgument("users must give each name its password, as in { app: 'secret' }", 'connection');
  }
  // The reader is loaded only when it is needed, because it brings zod with it.
  const loaded =
    definitions === undefined ? NO_DEFINITIONS : await (await import('./definitions.js')).readDefinitions(definitions);
  const given = Object.entries(users).map(([name, password]) => ({
    name,
    password,
    hashing_algorithm: 'sha256',
    tags: [],
    mayDoAnything: true,
  }));
  return {
    port: checkRange('port', port, 0, 65_535, 'connection'),
    memoryLimit: checkRange('memoryLimit', memoryLimit, 64 * 1024, Number.MAX_SAFE_INTEGER, 'connection'),
    definitions: {
      ...loaded,
      vhosts: [...['/', ...vhosts].map((name) => ({ name })), ...loaded.vhosts],
      users: [...loaded.users, ...given],
    },
  };
}
