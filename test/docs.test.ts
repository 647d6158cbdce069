import { existsSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { startBroker } from '../src/broker/index.js';
import { examples, pages, runExample } from './support/doc-examples.js';

test.each(examples.filter(({ broker }) => broker === undefined))(
  'the example at $place runs',
  async ({ code }) => {
    const broker = await startBroker();
    await expect(runExample(code, broker.url).finally(() => broker.close())).resolves.toBeDefined();
  },
  60_000,
);

test('an example names only brokers that the tests start', () => {
  expect(examples.filter(({ broker }) => ![undefined, 'rabbitmq', 'activemq', 'artemis'].includes(broker))).toEqual([]);
});

test.each(pages)('the links in %s lead to files', (page) => {
  const links = [...readFileSync(page, 'utf8').matchAll(/\]\((?!https?:|#)([^)#]+)[^)]*\)/g)].map((match) => match[1]);
  expect(links.filter((link) => !existsSync(join(dirname(page), link)))).toEqual([]);
});

test('the README lists every page', () => {
  const readme = readFileSync('README.md', 'utf8');
  expect(pages.slice(1).filter((page) => !readme.includes(`(${page})`))).toEqual([]);
});
