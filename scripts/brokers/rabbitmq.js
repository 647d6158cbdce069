import { randomBytes, randomUUID } from 'node:crypto';
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { CLIENT_NAME, makeCertificates } from './certificates.js';
import { installFromConda } from './packages.js';
import { configFiles, environment } from './rabbitmq-config.js';
import { end, freePorts, HOST, isListening, launch, run, until } from './system.js';

const VERSION = '4.2.5';
const SECOND_VHOST = 'team/blue';

/** A single node of one version. */
export function rabbitmq(version = VERSION) {
  return { install: () => install(version), start: (folder) => start(folder, { version }) };
}

export function install(version = VERSION) {
  return installFromConda(
    `rabbitmq-${version}`,
    [`rabbitmq-server=${version}`],
    'It installs RabbitMQ: put it on the PATH, or set AMQPWIRE_RABBITMQ_URL to a RabbitMQ 4.2 of your own.',
  );
}

export async function start(folder, options) {
  return (await startCluster(folder, 1, options))[0];
}

/** Starts `size` nodes as one cluster. `config` is added to each one's rabbitmq.conf. */
export async function startCluster(folder, size, { config = '', version = VERSION } = {}) {
  const common = {
    version,
    home: await install(version),
    certificates: await makeCertificates(join(folder, 'tls')),
    tokenKey: randomBytes(32).toString('base64url'),
    vhost: SECOND_VHOST,
  };
  const { epmd: epmdPort } = await freePorts('epmd');
  const nodes = [];
  for (let number = 1; number <= size; number++) {
    const ports = { epmd: epmdPort, ...(await freePorts('amqp', 'tls', 'management', 'distribution')) };
    nodes.push({
      ...common,
      ports,
      folder: join(folder, `node-${number}`),
      nodeName: `rabbit${number}@localhost`,
      url: `amqp://guest:guest@${HOST}:${ports.amqp}`,
      tlsUrl: `amqps://guest:guest@localhost:${ports.tls}`,
      managementUrl: `http://${HOST}:${ports.management}`,
    });
  }

  const epmd = await launch(join(common.home, 'bin/epmd'), ['-address', HOST, '-port', String(epmdPort)], {
    log: join(folder, 'epmd.log'),
    mark: `-port ${epmdPort}`,
    isReady: () => isListening(epmdPort),
  });
  const cookie = randomUUID();
  try {
    for (const node of nodes) {
      node.processes = { epmd };
      mkdirSync(node.folder);
      for (const [name, text] of Object.entries({ ...configFiles(node, nodes, config), '.erlang.cookie': cookie })) {
        writeFileSync(join(node.folder, name), text, { mode: 0o600 });
      }
    }
    // Every boot must have ended, well or not, before a failure is cleaned up.
    const failure = (await Promise.allSettled(nodes.map(boot))).find(({ reason }) => reason);
    if (failure) throw failure.reason;
    // Just after boot this request may be answered with a 500.
    const members = () => api(nodes[0], 'GET', 'nodes').catch(() => []);
    await until('the cluster to form', async () => (await members()).length === size);
    await addAccounts(nodes[0]);
  } catch (error) {
    for (const node of nodes) for (const launched of Object.values(node.processes ?? {})) await end(launched);
    throw error;
  }
  return nodes;
}

/** Starts a node that is down, on its own ports and data. */
export async function boot(node) {
  node.processes.server = await launch(tool(node, 'rabbitmq-server'), [], {
    cwd: node.folder,
    env: environment(node),
    log: join(node.folder, 'broker.log'),
    mark: node.folder,
    // RabbitMQ opens its AMQP listeners last, after its plugins and its queues.
    isReady: async () => (await isListening(node.ports.tls)) && isListening(node.ports.amqp),
  });
}

/** Runs rabbitmqctl, which takes about a second; `api` is quicker. */
export function ctl(node, ...args) {
  return run(tool(node, 'rabbitmqctl'), ['--quiet', ...args], { cwd: node.folder, env: environment(node) });
}

/** Calls the management API, with a path below /api/, and resolves to its answer, if it has one. */
export async function api(node, method, path, body) {
  const response = await fetch(`${node.managementUrl}/api/${path}`, {
    method,
    // A kept-alive socket would be dead after a restart.
    headers: { authorization: `Basic ${btoa('guest:guest')}`, 'content-type': 'application/json', connection: 'close' },
    body: JSON.stringify(body),
  });
  const text = await response.text();
  if (!response.ok) throw new Error(`${method} /api/${path} answered ${response.status}: ${text}`);
  return text ? JSON.parse(text) : undefined;
}

function addAccounts(node) {
  const everything = { configure: '.*', write: '.*', read: '.*' };
  return api(node, 'POST', 'definitions', {
    vhosts: [{ name: SECOND_VHOST }],
    users: [{ name: CLIENT_NAME, password_hash: '', tags: [] }],
    permissions: ['guest', CLIENT_NAME].flatMap((user) =>
      ['/', SECOND_VHOST].map((vhost) => ({ user, vhost, ...everything })),
    ),
  });
}

// Not the wrappers in bin/, which move to a folder that every node would share.
function tool(node, name) {
  return join(node.home, 'lib/rabbitmq/sbin', name);
}
