import { readdirSync } from 'node:fs';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { startBroker } from '../../src/broker/index.js';
import { addHistograms, resolveWorkload, runShard, ShardError } from '../../src/workload/index.js';
import { command, scratchFile, scratchFolder } from '../support/program.js';
import { merge, outputsOf, sharded } from '../workload/scale/shards.js';
import { evidenceOf, expectWhole, unique, witness } from '../workload/scenarios.js';

let broker;
beforeAll(async () => {
  broker = await startBroker();
});
afterAll(() => broker.close());

describe('three processes of two threads', { timeout: 90_000 }, () => {
  let outputs;
  const shards = async () => {
    const spec = { broker: broker.url, publishers: { count: 5 }, consumers: { count: 3 }, messages: 3001 };
    outputs ??= await outputsOf(sharded(spec, 3, '--threads', 2).startAll());
    return outputs;
  };
  const mergeText = (text) => command(['merge', scratchFile('pods.log', text)]);

  test('merge into one ledger, whose percentiles are those of the added histograms', async () => {
    const { code, run, text } = await merge(await shards());
    expect([code, ...outputs.map((output) => output.code)]).toEqual([0, 0, 0, 0]);
    expectWhole(run, 3001);
    const parts = outputs.flatMap(({ stdout }) => JSON.parse(stdout).parts);
    const all = addHistograms(parts.flatMap(({ histograms }) => histograms.endToEnd ?? []));
    expect(run.latencyMicros.endToEnd).toMatchObject({ count: 3001, p99: all.getValueAtPercentile(99) });
    expect(new Set(parts.map(({ startedAt }) => startedAt)).size).toBe(1);
    expect(text).toMatch(/Clocks +a latency may be wrong by up to \d/);

    const other = await witness(broker.url);
    for (const suffix of ['', '.shard.1', '.shard.2', '.shard.3'])
      expect(await other.hasQueue(`amqpwire.${run.runId}${suffix}`), suffix).toBe(false);
  });

  test('are invalid without one, and its messages are not called lost', async () => {
    const [one, , three] = await shards();
    const { code, run } = await merge([three, one]);
    expect(code).toBe(2);
    expect(evidenceOf(run)).toContain('invalid: No result from shard 2 of 3.');
    expect(run.messages.lost).toBe(0);
  });

  test('are found in a log with prefixes, a byte order mark and CRLF', async () => {
    const lines = (await shards()).flatMap(({ stdout, stderr }) => `${stderr}${stdout}`.split('\n'));
    const log = lines.map((line) => `[pod/amqpwire-0-x/shard] 2030-01-01T00:00:00Z ${line} `).join('\r\n');
    const { code, stdout } = await mergeText(`\ufeff${log}`);
    expect(code).toBe(0);
    expect(stdout).toContain('3,001 consumed, 0 lost');
  });

  test.each([
    ['given twice', (one) => one + one, 'shard 1/3 was given twice'],
    ['cut short', (one) => one.slice(0, 500), /pods\.log:1: this shard's result is cut short/],
    ['of another run', (one, two) => one + two.replace('"runId":"', '"runId":"x'), 'are of different runs'],
    ['of another format', (one) => one.replace(':2,', ':3,'), 'that this release can read'],
    ['with a damaged ledger', (one) => one.replaceAll('"ledger":"', '"ledger":"AAAA'), 'damaged'],
    ['in UTF-16', (one) => Buffer.from(`\ufeff${one}`, 'utf16le'), 'save it as UTF-8'],
    ['absent', () => 'Error: ImagePullBackOff\n', "no shard's result was found"],
  ])('a result that is %s is refused', async (_, spoil, message) => {
    const { code, stderr } = await mergeText(spoil(...(await shards()).map(({ stdout }) => stdout)));
    expect(code).toBe(3);
    expect(stderr).toMatch(message);
  });
});

describe('shards', { timeout: 90_000 }, () => {
  test('correct a clock that is an hour behind', async () => {
    const slow = scratchFile(
      'slow.cjs',
      `const { now } = Date;
       Date.now = () => now() - 3600e3;
       Object.defineProperty(performance, 'timeOrigin', { value: performance.timeOrigin - 3600e3 });`,
    );
    const { start } = sharded({ broker: broker.url, protocol: '1.0', publishers: { rate: 500 }, messages: 200 }, 2);
    const outputs = await outputsOf([start(1), start(2, [], { NODE_OPTIONS: `--require "${slow}"` })]);
    expect(JSON.parse(outputs[1].stdout).parts[0].publishers).toBe(1);
    const { run } = await merge(outputs);
    expectWhole(run, 200);
    expect(run.latencyMicros.endToEnd.max).toBeLessThan(90e6);
    expect(run.latencyMicros.endToEnd.p90).toBeGreaterThan(0);
    expect(run.clockErrorMicros).toBeGreaterThan(0);
  });

  test('run a suite in step, and --out keeps what merge needs', async () => {
    const folder = scratchFolder();
    const spec = { broker: broker.url, messages: 100, workloads: [{ name: 'a' }, { name: 'b', protocol: '1.0' }] };
    const outputs = await outputsOf(sharded(spec, 2, '--out', folder).startAll());
    expect(readdirSync(folder)).toHaveLength(4);
    const { runs } = JSON.parse((await command(['merge', folder, '--json'])).stdout);
    expect(runs.map(({ name }) => name)).toEqual(['a', 'b']);
    for (const run of runs) expectWhole(run, 100);

    const firstOnly = await merge(outputs.map(({ stdout }) => ({ stdout: `${stdout.split('\n')[0]}\n`, stderr: '' })));
    expect(firstOnly.code).toBe(2);
    expect(firstOnly.text).toContain("Only 1 of the suite's 2 runs");
  });

  test('all stop and report when one is told to', async () => {
    const spec = { broker: broker.url, publishers: { rate: 100 }, runFor: 'forever', interval: '100ms' };
    const shards = sharded(spec, 2).startAll();
    await shards[0].printed(/consumed +[1-9]/);
    shards[1].child.kill('SIGTERM');
    const { run } = await merge(await outputsOf(shards));
    expect(run.stop.reason).toBe('interrupted');
    expectWhole(run, run.messages.published);
  });

  test('start at the time given, and are invalid if it has passed', async () => {
    const spec = { broker: broker.url, messages: 10 };
    const [late] = await outputsOf(sharded(spec, 1, '--start-at', '2020-01-31T15:00:00+01:00').startAll());
    expect(late.code).toBe(2);
    const { run } = await merge([late]);
    expect(run).toMatchObject({
      verdict: 'invalid',
      stop: { reason: 'late-start' },
      startedAt: '2020-01-31T14:00:00.000Z',
    });
  });

  test('refuse to run different workloads', async () => {
    const { start } = sharded({ broker: broker.url, messages: 10 }, 2);
    const first = start(1);
    const second = await start(2, ['--size', 16]).ended;
    expect(second).toMatchObject({ code: 3, stdout: '', stderr: expect.stringContaining('another workload') });
    first.child.kill('SIGINT');
    expect(await first.ended).toMatchObject({ code: 2, stderr: expect.stringContaining('stopped before it began') });
  });

  test.each([
    [0, 'shard 2'],
    [1, 'shard 1'],
  ])('give up on one that never comes, and leave nothing behind (%i)', async (index, absent) => {
    const runId = unique();
    const workload = resolveWorkload({ broker: broker.url });
    const error = await runShard(workload, { runId, shard: { index, count: 2 }, joinTimeout: 200 }).catch((e) => e);
    expect(error).toBeInstanceOf(ShardError);
    expect(error.message).toContain(`gave up waiting for ${absent} `);
    const other = await witness(broker.url);
    for (const suffix of ['', `.shard.${index + 1}`])
      expect(await other.hasQueue(`amqpwire.${runId}${suffix}`)).toBe(false);
  });

  test.each([
    ['--shard 0/2 --run-id a', 'from 1 to n'],
    ['--shard 1/2', 'needs --run-id'],
    ['--shard 1/2 --run-id a', 'give --url'],
    ['--shard 1/2 --run-id a --start-at 2030-01-01T10:00', 'with its zone'],
    ['--run-id ../a', 'letters, digits'],
    ['--start-at 1900000000', 'needs --shard'],
  ])('run %s is refused', async (flags, message) => {
    expect(await command(['run', ...flags.split(' ')])).toMatchObject({
      code: 3,
      stderr: expect.stringContaining(message),
    });
  });
});
