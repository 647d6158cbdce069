import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { type AddressInfo, createServer } from 'node:net';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { startBroker } from '../../src/broker/index.js';
import { command, scratchFile, scratchFolder, startCommand } from '../support/program.js';
import { startProxy } from '../support/proxy.js';
import { witness } from '../workload/scenarios.js';

let broker;
beforeAll(async () => {
  broker = await startBroker();
});
afterAll(() => broker.close());

const start = (line, url = broker.url) => startCommand(['perftest', '-h', url, ...line.split(' ')]);

async function perftest(line) {
  const { code, stdout, stderr } = await start(`${line} --json`).ended;
  return { code, stderr, ...(stdout && JSON.parse(stdout).runs[0]) };
}

test.each(['0-9-1', '1.0'])('with no queue named, each consumer gets every message over %s', async (protocol) => {
  const run = await perftest(`-x 2 -y 3 -C 100 --protocol ${protocol}`);
  expect(run, run.stderr).toMatchObject({ code: 0, protocol, messages: { published: 200, consumed: 600, lost: 0 } });
});

test('every queue of a list gets every message; the queues go and the exchange stays', async () => {
  const run = await perftest('-u a,b -e shared -y 2 -C 100 -c 10 -A 5 --threads 2');
  expect(run, run.stderr).toMatchObject({ code: 0, messages: { confirmed: 100, consumed: 200, lost: 0 } });
  expect(run.stderr).toContain('-A has no effect');
  const other = await witness(broker.url);
  expect([await other.hasQueue('a'), await other.hasQueue('b'), await other.hasExchange('shared')]).toEqual([
    false,
    false,
    true,
  ]);
});

test('one command fills a queue that did not exist, and another empties it', async () => {
  expect(await perftest('-y0 -p -u filled -s 1000 -C 50 -c 50 -f persistent')).toMatchObject({ code: 0 });
  expect(await perftest('-x0 -p -u filled -D 50')).toMatchObject({ code: 0, messages: { consumed: 50 } });
});

test('a queue that was declared otherwise needs -p, and is left in place', async () => {
  const other = await witness(broker.url);
  const { queue } = await other.channel.assertQueue(other.name(), { durable: false });
  expect(await perftest(`-u ${queue} -C 10`)).toMatchObject({ code: 3, stderr: expect.stringContaining('add -p') });
  expect(await perftest(`-u ${queue} -C 10 -p`)).toMatchObject({ code: 0, messages: { consumed: 10 } });
  expect(await other.hasQueue(queue)).toBe(true);
});

test("an application's message is put back, unless --take-foreign is given", async () => {
  const other = await witness(broker.url);
  const queue = await other.queue();
  other.channel.sendToQueue(queue, Buffer.from('{"order":12345678}'));
  await other.channel.waitForConfirms();
  expect(await perftest(`-x0 -p -u ${queue}`)).toMatchObject({ code: 2, stop: { reason: 'foreign' } });
  expect(await perftest(`-p -u ${queue} -C 1 --take-foreign`)).toMatchObject({ code: 0, messages: { foreign: 1 } });
});

test('--dry-run prints a file that run takes', async () => {
  const { stdout } = await start('-qp p-%d -qpf 1 -qpt 2 -x 2 -y 2 -C 30 --dry-run').ended;
  const run = await command(['run', scratchFile('load.yaml', stdout), '--url', broker.url, '--json']);
  expect(JSON.parse(run.stdout).runs[0].copies).toMatchObject([
    { queue: 'p-1', messages: { consumed: 30 } },
    { queue: 'p-2', messages: { consumed: 30 } },
  ]);
});

test("it serves the dashboard's metrics, and writes a CSV in which the name stays text", async () => {
  const csv = join(scratchFolder(), 'out.csv');
  const running = start(`-r 200 -c 10 -i 0.1 -mpr -mpp 0 -o ${csv} -d =1+1`);
  const [url] = await running.printed(/http:\/\/127\.0\.0\.1:\d+\/metrics/);
  await running.printed(/consumed +[1-9]/);
  const metrics = await (await fetch(url)).text();
  for (const name of ['published', 'confirmed', 'nacked', 'returned', 'consumed'])
    expect(metrics).toContain(`# TYPE perftest_${name} gauge`);
  for (const name of ['latency', 'confirm_latency'])
    expect(metrics).toContain(`perftest_${name}_seconds{quantile="0.95"}`);
  running.child.kill('SIGINT');
  await running.ended;
  expect(readFileSync(csv, 'utf8')).toMatch(/^'=1\+1,0\.1,\d+,0,\d+,0,\d+,/m);
});

test('the metrics take a path, a prefix, labels and fixed gauges', async () => {
  const running = start('-r 50 -i 0.1 -mpr -mpp 0 -mpe stats -mpx load_ -mt site=north -em expected=50');
  const [url] = await running.printed(/http:\/\/127\.0\.0\.1:\d+\/stats/);
  const metrics = await (await fetch(url)).text();
  expect(metrics).toContain('load_expected{site="north"} 50');
  expect(metrics).toContain('load_published{site="north"}');
});

test('-sst and -sul start the run on the brokers that are up', async () => {
  const down = createServer((socket) => socket.destroy());
  await once(down.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void down.close());
  const run = await perftest(
    `-H amqp://127.0.0.1:${(down.address() as AddressInfo).port},${broker.url} -sst 30 -sul 1 -C 5`,
  );
  expect(run, run.stderr).toMatchObject({ code: 0, workload: { broker: [expect.any(String)] } });
});

test('-dcr ends the run when a connection is lost', async () => {
  const proxy = await startProxy(broker.url);
  const running = start('-r 100 -dcr -i 0.1', proxy.url);
  await running.printed(/consumed +[1-9]/);
  await proxy.close();
  expect(await running.ended).toMatchObject({ code: 2, stdout: expect.stringContaining('INVALID') });
});

test('-ct ends a run whose confirms stay away', async () => {
  const proxy = await startProxy(broker.url);
  onTestFinished(() => proxy.close());
  const running = start('-r 100 -c 5 -ct 1 -i 0.1', proxy.url);
  await running.printed(/consumed +[1-9]/);
  proxy.stall('toClient');
  await running.printed(/confirmed nothing for 1 s/);
  proxy.resume();
  expect(await running.ended).toMatchObject({ code: 2, stdout: expect.stringContaining('INVALID') });
});

test('--help lists the flags, and one that is not supported is refused by name', async () => {
  for (const args of [
    ['perftest', '--help'],
    ['help', 'perftest'],
  ])
    expect(await command(args)).toMatchObject({ code: 0, stdout: expect.stringContaining('-qq, --quorum-queue') });
  expect(await perftest('-mda')).toMatchObject({
    code: 3,
    stderr: expect.stringContaining('-mda: nothing is sent to Datadog'),
  });
});
