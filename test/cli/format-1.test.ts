// The files in format-1/released were written by release 0.1.0, against RabbitMQ. `merged.json` is its own merge of
// `shards.log`. It passed `refused.json` and `interrupted.json`, which today's verdict would not.
import { readFileSync } from 'node:fs';
import { inflateSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { loadResult, renderReport } from '../../src/workload/index.js';
import { command } from '../support/program.js';
import { fixturePath } from '../workload/results.js';

const released = (name) => fixturePath(`released/${name}`);
const recorded = (path) => JSON.parse(readFileSync(path, 'utf8'));

/** Each version of zlib compresses in its own way, so histograms are compared by what follows their 8-byte header. */
const inflateHistograms = (_key, value) =>
  typeof value === 'string' && value.startsWith('HISTF')
    ? inflateSync(Buffer.from(value, 'base64').subarray(8)).toString('hex')
    : value;
const firstRun = (json) => JSON.parse(json, inflateHistograms).runs[0];

test.each(['refused.json', 'interrupted.json', 'merged.json', 'ramp.json'].map(released))(
  '%s opens whole, with its verdict as recorded, in every format',
  async (path) => {
    const result = await loadResult(path);
    expect(result).toMatchObject(recorded(path));
    expect(result).toMatchObject({ format: 1, verdict: 'passed' });
    for (const format of ['text', 'markdown', 'html', 'csv', 'runs-csv', 'hdr'] as const) {
      const text = renderReport(result, format).replace(/<script>.*<\/script>/s, '');
      expect(text, format).not.toMatch(/\b(undefined|NaN|Infinity)\b|\[object/);
    }
  },
);

test('report keeps the old verdict and evidence, and shows what the old percentiles left out', async () => {
  const { code, stdout } = await command(['report', released('refused.json')]);
  expect([code, stdout]).toEqual([0, expect.stringMatching(/^full-queue: PASSED/)]);
  for (const { text } of recorded(released('refused.json')).runs[0].evidence) expect(stdout).toContain(text);
  expect(stdout).toMatch(/end to end .* 96%\n/);
});

test('compare takes an old result, and does not set a percentile that lacks 96% of its messages against it', async () => {
  const files = [released('merged.json'), released('refused.json')];
  const { code, stdout } = await command(['compare', ...files, '--threshold', '10%']);
  expect(code).toBe(1);
  expect(stdout).toMatch(/full-queue in refused +passed/);
  expect(stdout).toMatch(/p99 latency +not comparable.*\n +never arrived +regression +0% +96%/);
});

test('merge gives old shards the figures and the verdict that their own release gave', async () => {
  const { code, stdout, stderr } = await command(['merge', released('shards.log'), '--json']);
  const { evidence: _evidence, ...figures } = firstRun(readFileSync(released('merged.json'), 'utf8'));
  expect(code).toBe(0);
  expect(firstRun(stdout)).toMatchObject(figures);
  expect(stderr).toContain('Downtime and withheld messages are unknown.');
});
