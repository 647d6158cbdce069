import { execFile } from 'node:child_process';
import { copyFileSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, expect, onTestFinished, test } from 'vitest';
import { startBroker } from '../../src/broker/index.js';
import { startProxy } from '../support/proxy.js';
import { fixturePath, single } from '../workload/results.js';

const RESULT = fixturePath('result.json');
const folder = mkdtempSync(join(tmpdir(), 'results-'));
afterAll(() => rmSync(folder, { recursive: true }));

function file(name, contents) {
  writeFileSync(join(folder, name), JSON.stringify(contents));
  return join(folder, name);
}

function amqpwire(...args) {
  let child;
  const ended = new Promise((resolve) => {
    const options = { env: { ...process.env, AMQP_URL: '' } };
    child = execFile(process.execPath, ['dist/cli/main.js', ...args], options, (_, stdout, stderr) =>
      resolve({ code: child.exitCode, stdout, stderr }),
    );
  });
  onTestFinished(() => void child.kill('SIGKILL'));
  return Object.assign(ended, { child });
}

test('--repeat interleaves the variations, and --out keeps what compare and report read', async () => {
  const out = join(folder, 'repeated');
  const suite = file('suite.json', { messages: 50, workloads: [{ name: 'a' }, { name: 'b', protocol: '1.0' }] });
  const { code, stdout, stderr } = await amqpwire('run', suite, '--repeat', '2', '--json', '--out', out);
  expect(code, stderr).toBe(0);
  const result = JSON.parse(stdout);
  expect(result.runs.map(({ name }) => name)).toEqual(['a', 'b', 'a', 'b']);
  expect(stderr).toMatch(/^1\/4 {2}a .* PASSED\n2\/4 {2}b .* PASSED\n3\/4 {2}a .* PASSED\n4\/4 {2}b .* PASSED\nMeans/);
  expect(stderr).toMatch(/b \(2 runs\) against a \(2 runs\)\n.*\n {2}throughput .*% to .*%/);
  expect(readdirSync(out).map((name) => JSON.parse(readFileSync(join(out, name), 'utf8')))).toEqual([result]);
  const { pairs } = JSON.parse((await amqpwire('compare', out, '--json')).stdout);
  expect(pairs[0].settings).toEqual([{ key: 'protocol', baseline: '0-9-1', candidate: '1.0' }]);
});

test('when a later variation cannot start, the finished ones are kept, without the password', async () => {
  const broker = await startBroker();
  const proxy = await startProxy(broker.url);
  onTestFinished(() => Promise.all([proxy.close(), broker.close()]));
  proxy.refuse();
  const out = join(folder, 'partial');
  const url = Object.assign(new URL(broker.url), { username: 'guest', password: 'guest' }).href;
  const suite = file('partial.json', { messages: 5, workloads: [{ broker: url }, { broker: proxy.url }] });
  expect((await amqpwire('run', suite, '--out', out)).code).toBe(4);
  const text = readFileSync(join(out, readdirSync(out)[0]), 'utf8');
  expect(JSON.parse(text)).toMatchObject({ verdict: 'invalid', skipped: 1, runs: [{ verdict: 'passed' }] });
  expect(text).not.toContain(':guest');
});

test('--metrics-port serves the run while it lasts', async () => {
  const running = amqpwire('run', '--rate', '100', '--duration', 'forever', '--metrics-port', '0');
  let output = '';
  running.child.stdout.on('data', (text) => {
    output += text;
  });
  await expect.poll(() => output, { timeout: 20_000 }).toContain('published');
  const metrics = await (await fetch(output.match(/http:\S+/)[0])).text();
  expect(metrics).toMatch(/^amqpwire_published_total\{run="run"\} [1-9]/m);
  running.child.kill('SIGINT');
  expect((await running).stdout).toContain('stopped by request');
});

test('a ramp whose objective no rate can meet prints its steps, and does not pass', async () => {
  const { code, stdout, stderr } = await amqpwire(
    ...'ramp --from 60 --duration 500ms --p99-below 1us --json'.split(' '),
  );
  const { ramps, runs } = JSON.parse(stdout);
  expect(code).toBe({ failed: 1, invalid: 2 }[ramps[0].verdict]);
  expect(runs[0].workload.expect.p99Below).toBe('1us');
  expect(stderr).toMatch(/^run +60\/s +carried/);
  expect(stderr).toContain('No rate held.');
});

test('compare fails a build only past its threshold', async () => {
  const [before, after] = [file('before.json', single('classic')), file('after.json', single('quorum'))];
  const gated = await amqpwire('compare', before, after, '--threshold', '10%');
  expect(gated.code).toBe(1);
  expect(gated.stdout).toMatch(/p99 latency +regression .* 62.6 ms +1.36 s/);
  expect((await amqpwire('compare', before, after, '--threshold', '10%', '--figures', 'throughput')).code).toBe(0);
});

test("report takes its format from the output's name, and never writes over a result", async () => {
  const page = join(folder, 'page.HTML');
  writeFileSync(page, 'an earlier report');
  expect(await amqpwire('report', RESULT, '-o', page)).toEqual({ code: 0, stdout: '', stderr: '' });
  expect(readFileSync(page, 'utf8')).toMatch(/^<!doctype html>.*var uPlot=/s);
  const copy = join(folder, 'copy.json');
  copyFileSync(RESULT, copy);
  expect((await amqpwire('report', copy, '-f', 'md', '-o', copy)).stderr).toContain('will not be overwritten');
  expect(readFileSync(copy)).toEqual(readFileSync(RESULT));
});

test.each([
  [['run', '--out', `${RESULT}/inside`], 'cannot keep results in'],
  [['run', '--repeat', '0'], 'from 1 to 1000'],
  [['ramp', '--from', 'fast'], '--from: expected messages a second'],
  [['compare', RESULT, '--threshold', '5'], 'such as 5%'],
  [['compare', RESULT, '--figures', 'p42'], 'choose from throughput'],
  [['report', RESULT, '--format', 'pdf'], 'no format is called pdf'],
])('%j is refused before anything runs', async (args, why) => {
  expect(await amqpwire(...args)).toEqual({ code: 3, stdout: '', stderr: expect.stringContaining(why) });
});
