import { readdirSync, readFileSync } from 'node:fs';
import { posix } from 'node:path';
import { expect, test } from 'vitest';

/** Each may import only from those before it. */
const layers = [
  'errors',
  'codec',
  'frame-reader',
  'session',
  'connection',
  'patterns',
  'index',
  'broker',
  'workload',
  'cli',
];

function layerOf(path) {
  if (path === 'codec.ts') return layers.indexOf('frame-reader');
  const top = path.split(/[/.]/)[0];
  return layers.indexOf(top === 'testing' ? 'broker' : top);
}

const files = readdirSync('src', { recursive: true, encoding: 'utf8' })
  .map((path) => path.replaceAll('\\', '/'))
  .filter((path) => path.endsWith('.ts'));

const imports = files.flatMap((file) =>
  [...readFileSync(`src/${file}`, 'utf8').matchAll(/(?:from |import\()'([^']+)'/g)].map(([, name]) => ({
    file,
    name,
    path: name.startsWith('.') ? posix.join(posix.dirname(file), name).replace(/\.js$/, '.ts') : undefined,
  })),
);
const inner = imports.filter(({ path }) => path !== undefined);

test('every file belongs to a layer', () => {
  expect(files.length).toBeGreaterThan(0);
  expect(files.filter((file) => layerOf(file) < 0)).toEqual([]);
});

test('a folder imports only from those below it', () => {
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

test('the load generator uses only the public entries', () => {
  const isAllowed = (path) => path.startsWith('workload/') || path === 'index.ts' || path === 'broker/index.ts';
  expect(inner.filter(({ file, path }) => file.startsWith('workload/') && !isAllowed(path))).toEqual([]);
});

test('the client and the codec load no third-party module, but for WebSocket on first use', () => {
  const foreign = imports.filter(
    ({ file, name, path }) =>
      layerOf(file) <= layers.indexOf('index') && path === undefined && !name.startsWith('node:'),
  );
  expect(foreign.map(({ file, name }) => `${file}: ${name}`)).toEqual(['connection/transport.ts: ws']);
});
