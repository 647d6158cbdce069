import hdr from 'hdr-histogram-js';
import { expect, test } from 'vitest';
import { renderReport, runWorkload } from '../../../src/workload/index.js';
import { outlineResult } from '../../../src/workload/report/outline.js';
import { hostile, ramp, single, suite } from '../results.js';

const FORMATS = ['text', 'markdown', 'html', 'csv', 'runs-csv', 'hdr'] as const;

const chartIn = (result, title) => outlineResult(result).blocks.find((block) => block.title === title);

function records(csv) {
  const [head, ...rows] = csv
    .split('\r\n')
    .slice(0, -1)
    .map((line) => line.split(','));
  return rows.map((row) => Object.fromEntries(row.map((value, column) => [head[column], value])));
}

test('the summary gives the answer, and does not pass off messages in doubt as delivered', () => {
  expect(outlineResult(single()).summary).toBe(
    'RabbitMQ 4.2.5 delivered 200 messages a second for 4 s, with clients disconnected for 1.33 s. No message was lost. 3 due messages got no confirm.',
  );
});

test.each([
  ['failed', /^7 messages lost\. RabbitMQ/],
  ['invalid', /^This run gives no verdict on the broker\. 7 messages lost\.$/],
])('the summary of a run that is %s opens with why', (verdict, summary) => {
  const result = { ...single(), verdict };
  Object.assign(result.runs[0], { verdict, evidence: [{ check: 'x', outcome: verdict, text: '7 messages lost.' }] });
  expect(outlineResult(result).summary).toMatch(summary);
});

test('overlapping outages are one band, and one that never ended runs to the end', () => {
  const result = single();
  const outages = () => chartIn(result, 'Throughput').bands.filter(({ kind }) => kind === 'outage');
  expect(outages()).toMatchObject([{ from: expect.closeTo(2.01), to: expect.closeTo(3.33) }]);
  delete result.runs[0].outages[0].restoredAtMs;
  expect(outages()[0].to).toBe(result.runs[0].series.at(-1).endMs / 1000);
});

test('the percentile curve passes through the recorded percentiles, and stops where the messages run out', () => {
  const result = single();
  const { x, lines } = chartIn(result, 'Latency by percentile');
  const { p90, p99, count } = result.runs[0].latencyMicros.endToEnd;
  expect([1, 2].map((nines) => lines[0].values[x.values.indexOf(nines)])).toEqual([p90, p99]);
  expect(10 ** x.values.at(-1)).toBeLessThanOrEqual(count);
});

test('a damaged histogram is named', () => {
  const result = single();
  result.runs[0].histograms.endToEnd = 'AAAA';
  expect(() => renderReport(result, 'html')).toThrow('damaged histogram');
});

test('Markdown has the verdict first, then the comparison and the ledger', () => {
  const markdown = renderReport(suite(), 'markdown');
  expect(markdown).toMatch(/^# classic, quorum: passed\n/);
  expect(markdown).toContain('| topology.queueType | classic | quorum |');
  expect(markdown).toContain('| In doubt: no answer came | 3 |');
  expect(renderReport(ramp(), 'markdown')).toContain(
    '| 400/s | **fell behind** | 254/s | 431 ms | 725 ms | 731 ms | 0% |',
  );
});

test("a ramp's page shows the workload's settings", () => {
  expect(renderReport(ramp(), 'markdown')).toMatch(/\| Consumers \| .* of simulated work.*as resolved.*handlerTime:/s);
});

test("the headline, the tile and the charts' bands give the same downtime", () => {
  const result = single();
  const gaps = [{ fromMs: 500, toMs: 4100, missing: ['confirms'] }];
  result.runs[0].service = { due: 1000, failed: 0, errorRate: 0, failures: {}, downtimeMs: 3600, gaps };
  const { summary, blocks } = outlineResult(result);
  expect(summary).toContain('with 3.6 s of downtime');
  expect(blocks[0].tiles).toContainEqual(expect.objectContaining({ label: 'Downtime', value: '3.6 s' }));
  expect(chartIn(result, 'Latency').bands.filter(({ kind }) => kind === 'outage')).toMatchObject([
    { from: 0.5, to: 4.1 },
  ]);
});

test("the CSV's intervals add up to the ledger", () => {
  const rows = records(renderReport(suite(), 'csv')).filter(({ name }) => name === 'quorum');
  expect(rows.reduce((total, { confirmed }) => total + Number(confirmed), 0)).toBe(997);
  expect(rows.map(({ disconnected }) => disconnected)).toContain('2');
  expect(records(renderReport(suite(), 'runs-csv'))[1]).toMatchObject({ in_doubt: '3', latency_p99_us: '1361919' });
});

test("HdrHistogram's own reader gets back each interval after the warm-up", () => {
  const reader = new hdr.HistogramLogReader(renderReport(suite(), 'hdr'));
  const read = [];
  for (let next = reader.nextIntervalHistogram(); next; next = reader.nextIntervalHistogram()) read.push(next);
  for (const [index, tag] of ['NO TAG', 'quorum.endToEnd'].entries()) {
    const { series, startedAt } = suite().runs[index];
    const expected = series.filter(({ phase, histograms }) => phase !== 'warmup' && histograms.endToEnd);
    expect(
      read.filter((one) => one.tag === tag).map((one) => [one.startTimeStampMsec, one.getValueAtPercentile(99)]),
    ).toEqual(
      expected.map((one) => [expect.closeTo(Date.parse(startedAt) + one.startMs, -1), one.latencyMicros.endToEnd.p99]),
    );
  }
});

test("users' text stays text", () => {
  const rendered = Object.fromEntries(FORMATS.map((format) => [format, renderReport(hostile(), format)]));
  for (const text of Object.values(rendered)) expect(text).not.toContain('\x1b');
  expect(rendered.html).not.toContain('<img');
  expect(rendered.csv).toContain(`\r\n2,"'=1+1</script><img src=x onerror=""window.ran=1"">`);
  expect(rendered.hdr).toMatch(/^Tag=[\w.-]+\.endToEnd,/m);
  const prose = rendered.markdown.replace(/^ {4}.*$/gm, '');
  expect(prose).toContain('\\<img src=x onerror="window.ran=1"\\>\\|\\[a\\](b) \\*c\\* \\@d \\# e');
  expect(prose).not.toMatch(/(?<!\\)[<[@]|^# e/m);
});

test.each([
  ['flat out', { messages: 200 }],
  ['publish-only', { messages: 200, consumers: { count: 0 } }],
  ['with nothing to consume', { runFor: '50ms', publishers: { count: 0 } }],
  ['of a backlog', { messages: 200, pattern: 'backlog' }],
  ['of requests', { messages: 50, pattern: 'request-reply' }],
  ['of copies', { messages: 50, topology: { copies: 2 } }],
  ['in steps', { publishers: { rate: [{ rate: 500, for: '100ms' }], messageSize: [{ size: 16 }, { size: 64 }] } }],
])('a run %s can be written in every format', async (_, spec) => {
  const result = await runWorkload({ name: 'shape', ...spec });
  for (const format of FORMATS) {
    const text = renderReport(result, format).replace(/<script>.*<\/script>/s, '');
    expect(text, format).toContain({ hdr: 'StartTime', csv: 'start_s' }[format] ?? 'shape');
    expect(text, format).not.toMatch(/\b(undefined|NaN|Infinity)\b|\[object/);
  }
});
