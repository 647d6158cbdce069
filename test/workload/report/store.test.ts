import { mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { loadResult, loadWorkloads, parseResult, saveResult } from '../../../src/workload/index.js';
import { fixturePath, single, suite } from '../results.js';

function folder() {
  const path = mkdtempSync(join(tmpdir(), 'results-'));
  onTestFinished(() => rmSync(path, { recursive: true }));
  return path;
}

test('format 1 results still open, with their figures', async () => {
  const { runs } = await loadResult(fixturePath('result.json'));
  expect(runs[1]).toMatchObject({
    name: 'quorum',
    broker: { product: 'RabbitMQ', version: '4.2.5' },
    messages: { published: 1000, confirmed: 997, inDoubt: 3, lost: 0 },
    latencyMicros: { endToEnd: { p99: 1_361_919 } },
  });
  expect((await loadResult(fixturePath('ramp.json'))).ramps).toMatchObject([{ rate: 200, ceiling: 'backlog' }]);
});

test('a format 1 workload file still means what it meant', async () => {
  const workloads = await loadWorkloads(fixturePath('workload.yaml'));
  const recorded = JSON.parse(readFileSync(fixturePath('result.json'), 'utf8')).runs;
  expect(workloads).toMatchObject(recorded.map(({ workload }) => ({ ...workload, broker: expect.any(String) })));
});

test('a setting that a result is too old to have gets its default', () => {
  const old = single();
  delete old.runs[0].workload.consumers.concurrency;
  expect(parseResult(JSON.stringify(old)).runs[0].workload.consumers.concurrency).toBe(1);
});

test('results that start in the same second never overwrite each other', async () => {
  const directory = join(folder(), 'new', 'deep');
  const results = ['passed', 'failed', 'invalid'].map((verdict) => ({ ...suite(), verdict }));
  const files = await Promise.all(results.map((result) => saveResult(result, directory)));
  expect(readdirSync(directory)).toHaveLength(3);
  expect(await Promise.all(files.map(loadResult))).toEqual(results);
});

test("a run's name cannot choose the path", async () => {
  const directory = folder();
  const result = single();
  result.runs[0].workload.name = `../../${'é'.repeat(300)}`;
  expect(dirname(await saveResult(result, directory))).toBe(directory);
});

test('a directory stands for its newest result', async () => {
  const directory = folder();
  await expect(loadResult(directory)).rejects.toThrow('holds no result');
  await saveResult(single('quorum'), directory);
  await saveResult(single('classic'), directory);
  writeFileSync(join(directory, 'notes.json'), '{}');
  expect((await loadResult(directory)).runs[0].name).toBe('quorum');
});

test('a byte order mark and CRLF change nothing', async () => {
  const file = join(folder(), 'saved.json');
  writeFileSync(file, `\ufeff${JSON.stringify(suite(), null, 2).replaceAll('\n', '\r\n')}`);
  expect(await loadResult(file)).toEqual(suite());
});

test.each([
  ['', 'is not JSON'],
  ['broker: amqp://user:secret@host', 'is not JSON'],
  ['null', 'is not a result'],
  ['{"format":3}', 'format 3, which needs a later release'],
  [JSON.stringify(suite()).replace('"lost":0', '"lost":"none"'), 'runs[0].messages.lost'],
  [JSON.stringify(suite()).replace('HISTF', 'HI\\nSTF'), 'runs[0].histograms'],
  [Buffer.from('\ufeff{}', 'utf16le'), 'save it as UTF-8'],
])('bad file %# is refused with its cause', async (contents, cause) => {
  const file = join(folder(), 'bad.json');
  writeFileSync(file, contents);
  const { message } = await loadResult(file).catch((error) => error);
  expect(message).toContain(file);
  expect(message).toContain(cause);
  expect(message).not.toContain('secret');
});
