import { readdirSync, readFileSync } from 'node:fs';
import { posix } from 'node:path';
import { expect, test } from 'vitest';

/** Each may import only from itself and from those before it. `index.ts` and `codec.ts` are the package's entries. */
const layers = [
  'support',
  'codec',
  'frame-reader',
  'codec.ts',
  'dialects',
  'session',
  'connection',
  'client',
  'patterns',
  'index.ts',
  'opentelemetry',
  'broker',
  'testing',
  'workload',
  'cli',
];

const topOf = (path) => path.split('/')[0];
const layerOf = (path) => layers.indexOf(topOf(path));

const files = readdirSync('src', { recursive: true, encoding: 'utf8' })
  .map((path) => path.replaceAll('\\', '/'))
  .filter((path) => path.endsWith('.ts'));

/** The source without its comments. */
const codeOf = (file) => readFileSync(`src/${file}`, 'utf8').replace(/\/\*.*?\*\/|(?<=^|\s)\/\/[^\n]*/gs, '');

const imports = files.flatMap((file) =>
  [...codeOf(file).matchAll(/(?:from |import\()'([^']+)'/g)].map(([, name]) => ({
    file,
    name,
    path: name.startsWith('.') ? posix.join(posix.dirname(file), name).replace(/\.js$/, '.ts') : undefined,
  })),
);
const inner = imports.filter(({ path }) => path !== undefined);

/** The files in these folders whose code matches. */
const matching = (folders, pattern) =>
  files.filter((file) => folders.includes(topOf(file)) && pattern.test(codeOf(file)));

test('every file belongs to a layer', () => {
  expect(files.length).toBeGreaterThan(0);
  expect(files.filter((file) => layerOf(file) < 0)).toEqual([]);
});

test('a folder imports only from those listed before it', () => {
  expect(inner.filter(({ file, path }) => layerOf(path) > layerOf(file))).toEqual([]);
});

test('the two protocols never import each other', () => {
  const crosses = (file, path, from, to) => file.includes(`/${from}/`) && path.includes(`/${to}/`);
  expect(
    inner.filter(
      ({ file, path }) => crosses(file, path, 'amqp091', 'amqp10') || crosses(file, path, 'amqp10', 'amqp091'),
    ),
  ).toEqual([]);
});

test.each([
  ['patterns', /^(support\/|client\/index\.ts$)/],
  ['opentelemetry', /^index\.ts$/],
  ['workload', /^(index\.ts|broker\/index\.ts)$/],
])('%s is built on the public API', (folder, allowed) => {
  const outside = inner.filter(({ file, path }) => topOf(file) === folder && topOf(path) !== folder);
  expect(outside.filter(({ path }) => !allowed.test(path))).toEqual([]);
});

test('the codec has no I/O and no clock', () => {
  expect(
    matching(['codec'], /'node:(?!buffer|util|worker_threads)|Date\.now|performance\.|set(Timeout|Interval|Immediate)/),
  ).toEqual([]);
});

test('only the connection touches a socket', () => {
  expect(
    matching(['support', 'frame-reader', 'dialects', 'session', 'client', 'patterns'], /'(node:(net|tls|stream)|ws)'/),
  ).toEqual([]);
});

test("only a dialect asks for a broker's make or version, or reads its words", () => {
  const asks =
    /'(rabbitmq|activemq|artemis|qpid)'|broker\.(kind|version)\b\s*[!=]=|brokerText\??\.(includes|startsWith|match)|\.test\(\S*brokerText/;
  expect(matching(['session', 'connection', 'client', 'patterns', 'opentelemetry'], asks)).toEqual([]);
});

test('nothing changes a setting of the whole process', () => {
  expect(matching(layers, /stackTraceLimit|setFlagsFromString|Buffer\.poolSize\s*=[^=]/)).toEqual([]);
});

test('the client and the codec load no third-party module, but for WebSocket on first use', () => {
  const foreign = imports.filter(
    ({ file, name, path }) =>
      layerOf(file) <= layers.indexOf('index.ts') && path === undefined && !name.startsWith('node:'),
  );
  expect(foreign.map(({ file, name }) => `${file}: ${name}`)).toEqual(['connection/transport.ts: ws']);
});
