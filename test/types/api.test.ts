import { readFileSync } from 'node:fs';
import { posix } from 'node:path';
import { expect, test } from 'vitest';
import { DIALECT_FIELDS } from '../../src/dialects/index.js';

const { exports } = JSON.parse(readFileSync('package.json', 'utf8'));
const entries = Object.entries(exports)
  .filter(([, files]) => files.import !== undefined)
  .map(([path, files]) => ({ entry: posix.join('amqpwire', path), types: files.import.types }));

/** The names in the first column of the tables under a heading, without their parameters. */
function namesUnder(page, heading) {
  const section = readFileSync(page, 'utf8')
    .split(/^## /m)
    .find((text) => text.startsWith(`${heading}\n`));
  const cells = [...section.matchAll(/^\| (.*?) \|/gm)].map(([, cell]) => cell);
  return cells.flatMap((cell) => [...cell.matchAll(/`([\w.]+)[^`]*`/g)].map(([, name]) => name)).sort();
}

/** What an entry's bundled declarations export, with each member of a namespace as `namespace.member`. */
function exportsOf(file) {
  const text = readFileSync(file, 'utf8');
  const pairsIn = (list) =>
    list.split(', ').map((item) => {
      const [local, name = local] = item.replace(/^type /, '').split(' as ');
      return { local, name };
    });
  const namespaces = new Map(
    [...text.matchAll(/^declare namespace (\S+) \{\s+export \{ (.*) \};/gm)].map(([, local, list]) => [local, list]),
  );
  const [statement, ...others] = text.match(/^export .*/gm);
  expect(others).toEqual([]);
  return pairsIn(/\{ (.*) \}/.exec(statement)[1]).flatMap(({ local, name }) => {
    const members = namespaces.has(local) ? pairsIn(namespaces.get(local)) : [];
    return [name, ...members.map((member) => `${name}.${member.name}`)];
  });
}

test.each(entries)('the API reference lists each export of $entry once, and nothing else', async ({ entry, types }) => {
  const documented = namesUnder('docs/api.md', `\`${entry}\``);
  expect(documented).toEqual(exportsOf(types).sort());
  expect(documented).toEqual(expect.arrayContaining(Object.keys(await import(entry))));
});

test('the manual lists each field of a dialect, and `connect` takes each', () => {
  const [members] = /^export interface Dialect \{.*?^\}/ms.exec(readFileSync('src/dialects/dialect.ts', 'utf8'));
  const fields = [...members.matchAll(/^ {2}(?:readonly )?(\w+)/gm)].map(([, name]) => name).sort();
  expect(namesUnder('docs/brokers.md', 'Dialects')).toEqual(fields);
  expect(DIALECT_FIELDS.toSorted()).toEqual(fields);
});
