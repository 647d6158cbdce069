import { existsSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { startBroker } from '../src/broker/index.js';
import { examples, followTutorial, pages, runExample, TUTORIAL } from './support/doc-examples.js';

test.each(examples.filter(({ page, broker }) => page !== TUTORIAL && broker === undefined))(
  'the example at $place runs',
  async ({ code }) => {
    const broker = await startBroker();
    await expect(runExample(code, broker.url).finally(() => broker.close())).resolves.toBeDefined();
  },
  60_000,
);

test("the steps of the client's tutorial, in order on one broker, print what the page shows", async () => {
  const broker = await startBroker();
  onTestFinished(() => broker.close());
  await followTutorial(broker.url);
}, 120_000);

test('an example names only brokers that the tests start', () => {
  expect(examples.filter(({ broker }) => ![undefined, 'rabbitmq', 'activemq', 'artemis'].includes(broker))).toEqual([]);
});

const proseOf = (page) => readFileSync(page, 'utf8').replace(/^```.*?^```$/gms, '');

/** The anchors that GitHub gives to a page's headings. */
const anchorsOf = (page) =>
  [...proseOf(page).matchAll(/^#+ (.*)/gm)].map(([, title]) =>
    title
      .toLowerCase()
      .replace(/[^\w -]/g, '')
      .replaceAll(' ', '-'),
  );

test.each([...pages, 'CHANGELOG.md', 'bench/README.md', 'examples/order-service/README.md'])(
  'the links in %s lead to files and headings',
  (page) => {
    const links = [...proseOf(page).matchAll(/\]\((?!https?:)([^)]+)\)/g)].map(([, link]) => link);
    const broken = links.filter((link) => {
      const [path, anchor] = link.split('#');
      const file = path === '' ? page : join(dirname(page), path);
      return !existsSync(file) || (anchor !== undefined && !anchorsOf(file).includes(anchor));
    });
    expect(broken).toEqual([]);
  },
);

test('the README lists every page', () => {
  const readme = readFileSync('README.md', 'utf8');
  expect(pages.slice(1).filter((page) => !readme.includes(`(${page})`))).toEqual([]);
});
