import { createHmac, randomUUID } from 'node:crypto';
import { mkdtempSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { beforeAll, inject } from 'vitest';
import { discard, start, status, stop } from '../../scripts/brokers/index.js';
import { activemqMirror } from '../../scripts/brokers/java.js';
import { api, boot, ctl, startCluster } from '../../scripts/brokers/rabbitmq.js';
import { end } from '../../scripts/brokers/system.js';

const shared = (name) => ({ name, available: false, managed: false, ...inject('brokers')?.[name] });

export const rabbitmq = administered(shared('rabbitmq'));
export const activemq = shared('activemq');
export const artemis = shared('artemis');

/** Any tested broker. Unless it is running already, it runs only during the calling file or `describe`, and has its `url` then. */
export function useBroker(name) {
  const broker = shared(name);
  beforeAll(async () => {
    if (!broker.managed) return;
    const wasRunning = status(name) !== undefined;
    Object.assign(broker, await start(name));
    return wasRunning ? undefined : () => stop(name);
  });
  return broker;
}

export const uniqueName = (prefix = 'test') => `${prefix}-${randomUUID().slice(0, 13)}`;

function administered(node) {
  return {
    ...node,
    ctl: (...args) => ctl(node, ...args),
    api: (method, path, body?) => api(node, method, path, body),
    /** An OAuth 2 token to give as the password. It expires in `seconds`. */
    mintToken(seconds = 3600, claims = {}) {
      const scope = ['configure', 'read', 'write'].map((right) => `rabbitmq.${right}:*/*`);
      const exp = Math.ceil(Date.now() / 1000 + seconds);
      const signed = [
        { alg: 'HS256', typ: 'JWT', kid: 'test' },
        { sub: 'bearer', aud: 'rabbitmq', scope, exp, ...claims },
      ]
        .map((part) => Buffer.from(JSON.stringify(part)).toString('base64url'))
        .join('.');
      const key = Buffer.from(node.tokenKey, 'base64url');
      return `${signed}.${createHmac('sha256', key).update(signed).digest('base64url')}`;
    },
  };
}

const newFolder = () => mkdtempSync(join(tmpdir(), 'amqpwire-broker-'));

/** A cluster of the test's own. `config` is added to rabbitmq.conf. */
export async function startRabbitCluster(size = 3, options?: { config: string }) {
  const folder = newFolder();
  const members = await startCluster(folder, size, options);
  const nodes = members.map((node) => ({
    ...administered(node),
    kill: () => end(node.processes.server),
    async restart() {
      await end(node.processes.server);
      await boot(node);
    },
    setMemoryAlarm: (on) => ctl(node, 'set_vm_memory_high_watermark', on ? '0' : '0.6'),
  }));
  return { nodes, urls: nodes.map(({ url }) => url), stop: () => discard(members, folder) };
}

export async function startRabbit(options?: { config: string }) {
  const { nodes, stop } = await startRabbitCluster(1, options);
  return { ...nodes[0], stop };
}

export async function startActiveMQMirror() {
  const folder = newFolder();
  const broker = await activemqMirror.start(folder);
  return { ...broker, stop: () => discard([broker], folder) };
}
