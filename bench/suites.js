// What is measured. A row is one job on one protocol, and holds a spec for each client that takes part in it.
import { clients } from './clients.js';

const PROTOCOLS = ['0-9-1', '1.0'];
const SIZES = [16, 1024, 65536];
const DIRECTIONS = ['publish', 'consume'];

const DEFAULTS = { size: 16, shape: 'plain', sessions: 1, window: 1000, style: 'callback', queue: 'bench' };

/** How many times better than the best Node rival, and than the best rival in any language, for each size. */
const NODE_TARGETS = {
  '0-9-1': { publish: [10, 5, 1.3], consume: [6, 3, 1.3] },
  '1.0': { publish: [40, 25, 2.5], consume: [12, 8, 2.5] },
};
const ANY_TARGETS = [2, 1, 1 / 1.2];

/** `kinds` and `except` choose the clients, `figures` names entries in report.js, and the rest goes to the drivers. */
function row({ name, figures = ['cpu'], target, anyTarget, kinds = [], except = [], ...given }) {
  // The Node rivals write each message by itself, so when they publish flat out, Nagle's algorithm saves them CPU.
  const spec = { ...DEFAULTS, noDelay: !['publish', 'sendLines'].includes(given.job), ...given };
  const specs = Object.entries(clients)
    .filter(([, { kind }]) => ['ours', 'node', ...kinds].includes(kind))
    .filter(([client, { protocols }]) => protocols.includes(spec.protocol) && !except.includes(client))
    .filter(([, { jobs }]) => jobs?.includes(spec.job) ?? true)
    .map(([client, { module, kind }]) => ({ ...spec, client, module, isBare: kind === 'limit' }));
  return { name, protocol: spec.protocol, job: spec.job, size: spec.size, figures, target, anyTarget, specs };
}

const onBothProtocols = (rows) => PROTOCOLS.flatMap((protocol) => rows.map((given) => row({ protocol, ...given })));
const bothWays = (given) => DIRECTIONS.map((job) => ({ job, ...given }));

const coreRows = (more) =>
  PROTOCOLS.flatMap((protocol) =>
    DIRECTIONS.flatMap((job) =>
      SIZES.map((size, index) =>
        row({ name: 'plain', protocol, job, size, target: NODE_TARGETS[protocol][job][index], ...more(index) }),
      ),
    ),
  );

const paths = [
  ...bothWays({ name: 'realistic', shape: 'realistic', size: 256 }),
  ...bothWays({ name: 'string', shape: 'string', size: 256 }),
  { name: 'json', job: 'publish', shape: 'json', size: 256 },
  { name: 'json', job: 'consume', shape: 'json', size: 256, kinds: ['limit'] },
  { name: 'at-least-once', job: 'publish', atLeastOnce: true },
  { name: 'routing-keys', job: 'publish', shape: 'keyed', exchange: 'amq.topic' },
  ...bothWays({ name: 'mixed-sizes', shape: 'mixed', size: undefined, kinds: ['limit'] }),
  { name: 'async-handler', job: 'consume', style: 'async' },
  { name: 'for-await', job: 'consume', style: 'iterate', except: ['amqplib', 'rabbitmq-client'] },
  { name: 'manual-out-of-order', job: 'consume', style: 'manual' },
  { name: 'prefetch-10', job: 'consume', window: 10, kinds: ['limit'] },
  { name: 'shuffled-confirms', job: 'publish', confirms: 'shuffled' },
  // The sessions share 2,000 messages in flight, and then ten times as many. Only their number differs within a series.
  ...[1, 100, 2000].flatMap((sessions) =>
    bothWays({ name: `sessions-${sessions}`, sessions, window: 2000 / sessions, growsFrom: 'sessions-1' }),
  ),
  // rhea's session buffer overflows at this depth.
  ...bothWays({ name: 'deep-sessions-1', window: 20_000, except: ['rhea'] }),
  ...bothWays({ name: 'deep-sessions-2000', sessions: 2000, window: 10, growsFrom: 'deep-sessions-1' }),
  ...bothWays({ name: 'tls', tls: true, size: 1024, kinds: ['limit'] }),
  { name: 'decoder', job: 'consume', style: 'decode', shape: 'json', size: 256, kinds: ['limit'] },
  { name: 'retries', job: 'consume', style: 'retry' },
  { name: 'requester', job: 'call', echo: true, figures: ['p50', 'p99'], target: 1 },
  { name: 'shell-send', job: 'sendLines', size: 64, count: 200_000 },
  { name: 'shell-receive', job: 'receiveLines', size: 64, count: 200_000 },
  // rabbitmq-client is far behind the other rivals, and would add a minute.
  { name: 'shell-send-10x', job: 'sendLines', size: 64, count: 2_000_000, longer: 20, except: ['rabbitmq-client'] },
  {
    name: 'shell-receive-10x',
    job: 'receiveLines',
    size: 64,
    count: 2_000_000,
    longer: 20,
    except: ['rabbitmq-client'],
  },
  // rabbitmq-client's decoder pulls from a socket, so it cannot run alone.
  ...['encode', 'decode'].map((job) => ({
    name: 'codec',
    job,
    shape: 'realistic',
    size: 256,
    except: ['rabbitmq-client'],
  })),
];

const latency = [
  { name: 'awaited-send', job: 'send' },
  { name: 'prefetch-1', job: 'receive', window: 1 },
  { name: 'request-reply', job: 'request', echo: true },
  { name: 'connecting', job: 'connect', size: undefined },
];

const oursAlone = Object.keys(clients).filter((client) => client !== 'amqpwire');

const footprint = [
  { name: 'idle-connection', job: 'idle', size: undefined, figures: ['bytesEach'] },
  { name: 'one-kept-in-1000', job: 'retain', figures: ['bytesEach'] },
  ...bothWays({ name: 'steady-memory', size: 1024, figures: ['peakRss', 'rssGrowth'], except: oursAlone, longer: 4 }),
];

/** `amqpwire run` from end to end on its own broker, against 0-9-1's Node rivals merely publishing to the null peer. */
function embeddedRow(protocol) {
  const yardstick = row({ name: 'embedded-broker', protocol: '0-9-1', job: 'publish', figures: ['rate'], target: 2 });
  const specs = yardstick.specs.map((spec) =>
    spec.client === 'amqpwire' ? { ...spec, protocol, farEnd: 'embedded', longer: 2 } : spec,
  );
  return { ...yardstick, protocol, job: 'run', specs };
}

/**
 * `warmup` and `measure` are in milliseconds. After the first round, `thrift` drops the rivals that are far behind,
 * and if it is 'rows', also the rows that are far from their target.
 */
export const suites = {
  core: { warmup: 600, measure: 600, rows: coreRows(() => ({ kinds: ['limit'] })) },
  native: {
    warmup: 600,
    measure: 600,
    thrift: 'rivals',
    rows: coreRows((index) => ({ kinds: ['limit', 'native'], anyTarget: ANY_TARGETS[index] })),
  },
  paths: {
    warmup: 600,
    measure: 300,
    thrift: 'rows',
    rows: onBothProtocols(paths.map((path) => ({ target: 3, ...path }))),
  },
  latency: {
    warmup: 600,
    measure: 300,
    rounds: 9,
    rows: onBothProtocols(latency.map((given) => ({ ...given, figures: ['p50', 'p99'], target: 1 }))),
  },
  footprint: {
    warmup: 300,
    measure: 500,
    rounds: 1,
    rows: [
      row({
        name: 'import',
        protocol: '0-9-1',
        job: 'import',
        size: undefined,
        figures: ['millis'],
        target: 1,
        except: ['cloudamqp', 'rabbitmq-client'],
        repeats: 9,
      }),
      ...onBothProtocols(footprint),
    ],
  },
  embedded: { warmup: 600, measure: 600, thrift: 'rivals', rows: PROTOCOLS.map(embeddedRow) },
  rabbitmq: {
    warmup: 2000,
    measure: 1000,
    rows: [
      ...coreRows(() => ({ farEnd: 'rabbitmq', figures: ['cpu', 'rate'], target: undefined })),
      // What the default prefetch of 16 costs a handler that does nothing.
      ...onBothProtocols(
        [16, 100].map((window) => ({
          name: `prefetch-${window}`,
          job: 'consume',
          size: 1024,
          window,
          farEnd: 'rabbitmq',
          figures: ['cpu', 'rate'],
        })),
      ),
    ],
  },
};
