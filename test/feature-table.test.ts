import { readFileSync } from 'node:fs';
import { expect, test, vi } from 'vitest';

const tested = vi.hoisted(() => new Map());
vi.mock('./brokers/feature.js', () => ({
  feature: (title, setups) => tested.set(title, setups.map(({ label }) => label).toSorted()),
}));

for (const name of ['connecting', 'sessions', 'routing', 'amqp091', 'amqp10', 'jms', 'interop']) {
  await import(`./brokers/${name}.test.ts`);
}

test('each tick in the table of features is a test on that broker, and each such test has its tick', () => {
  const [table] = readFileSync('docs/brokers.md', 'utf8').match(/^\| Feature \|.*?\n\n/ms);
  const cellsOf = (line) =>
    line
      .split('|')
      .slice(1, -1)
      .map((cell) => cell.trim());
  const [labels, , ...rows] = table.trim().split('\n').map(cellsOf);
  const ticked = rows
    .filter(([title]) => !title.startsWith('**'))
    .map((cells) => [cells[0], labels.filter((_, column) => cells[column] === '✓').toSorted()]);
  // A title in lower case is an edge case rather than a feature.
  const features = [...tested].filter(([title]) => !/^[a-z]/.test(title));
  expect(features.length).toBeGreaterThan(50);
  expect(Object.fromEntries(ticked)).toEqual(Object.fromEntries(features));
});
