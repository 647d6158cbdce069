import { spawnSync } from 'node:child_process';
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { examples } from '../support/doc-examples.js';

/** The compiler's complaints. Inside the project, 'amqpwire' is the built package. */
function compile(files) {
  const flags = [
    '--ignoreConfig',
    '--noEmit',
    '--strict',
    '--module',
    'nodenext',
    '--target',
    'esnext',
    '--types',
    'node',
  ];
  const { stdout, stderr, status } = spawnSync('node_modules/.bin/tsc', [...flags, ...files], { encoding: 'utf8' });
  return { status, complaints: (stdout + stderr).split('\n').filter(Boolean) };
}

/** A declaration file and all those that it imports. */
function declarationsFrom(file, found = new Map()) {
  if (found.has(file)) return found;
  found.set(file, readFileSync(file, 'utf8'));
  for (const [, path] of found.get(file).matchAll(/"(\.[^"]*)\.js"/g))
    declarationsFrom(join(dirname(file), `${path}.d.ts`), found);
  return found;
}

test('the published types keep their promises', () => {
  expect(compile(['test/types/promises.mts'])).toEqual({ status: 0, complaints: [] });
});

test("the docs' examples compile as strict TypeScript", () => {
  mkdirSync('.cache', { recursive: true });
  const folder = mkdtempSync('.cache/examples-');
  onTestFinished(() => rmSync(folder, { recursive: true }));
  const files = examples.map(({ place, source }) => {
    const file = join(folder, `${place.replace(/\W/g, '-')}.mts`);
    writeFileSync(file, source);
    return file;
  });
  expect(compile(files)).toEqual({ status: 0, complaints: [] });
});

test("no internal class or member shows in the client's published types", () => {
  const text = [...declarationsFrom('dist/index.d.ts').values()].join('\n');
  const classes = [...text.matchAll(/declare (?:abstract )?class (\w+)/g)].map(([, name]) => name);
  // FrameDecoder is in amqpwire/codec, which shares a file with the client.
  expect(classes.sort()).toEqual(['AmqpError', 'FrameDecoder', 'Typed']);
});
