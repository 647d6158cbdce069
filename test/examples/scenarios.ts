import { existsSync, mkdirSync, symlinkSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { CLI, eventually, launch, type Site, scratchFolder } from '../support/site.js';

export const startExample = (site: Site, path, env, args = [], input = '') =>
  launch(process.execPath, [`examples/${path}`, ...args], { env: { AMQP_URL: site.url, ...env }, input });

/** Ten minutes' work, which no test waits for. */
const LONG_TASK = `long${'.'.repeat(600)}`;

export function exampleScenarios(site: Site) {
  async function serve(path, env) {
    const server = startExample(site, path, env);
    await eventually(() => server.lines()[0] ?? server.stderr()).toMatch(/^waiting/);
    return server;
  }

  test('the requester gets answers and errors from the responder', async () => {
    const env = { QUEUE: site.name() };
    await serve('request-reply/responder.js', env);
    const { code, lines } = await startExample(site, 'request-reply/requester.js', env, ['10', '90', '-1']).ended;
    const refusal = '-1: the responder failed: give a whole number from 0 to 10000';
    expect([code, ...lines]).toEqual([0, '10: 55', '90: 2880067194370816120', refusal]);
  });

  test('one OpenTelemetry trace runs from the publisher into the handler', async () => {
    const queue = site.name();
    const { code, lines } = await startExample(site, 'opentelemetry/checkout.js', { QUEUE: queue }).ended;
    const spans = lines.map((line) => JSON.parse(line));
    const parentOf = ({ parentId }) => spans.find(({ spanId }) => spanId === parentId)?.name ?? 'nothing';
    expect([code, new Set(spans.map(({ traceId }) => traceId)).size]).toEqual([0, 1]);
    expect(Object.fromEntries(spans.map((span) => [span.name, parentOf(span)]))).toEqual({
      checkout: 'nothing',
      [`send ${queue}`]: 'checkout',
      [`process ${queue}`]: `send ${queue}`,
      'write invoice': `process ${queue}`,
    });
  });

  if (site.isJms) return;

  describe('work queue', () => {
    async function startWorkers(count, more = {}) {
      const env = { QUEUE: site.name(), ...more };
      const workers = [];
      while (workers.length < count) workers.push(await serve('work-queue/worker.js', env));
      const tasks = (verb) =>
        workers.map(({ lines }) => lines().flatMap((line) => (line.startsWith(verb) ? [line.split(' ')[1]] : [])));
      const send = async (...bodies) =>
        expect(await startExample(site, 'work-queue/send-task.js', env, bodies).ended).toMatchObject({ code: 0 });
      return { workers, tasks, send };
    }

    test('two workers take five tasks in turn', async () => {
      const { tasks, send } = await startWorkers(2, { PREFETCH: '100' });
      await send('1.', '2', '3', '4', '5');
      await eventually(() => tasks('finished')).toEqual([
        ['1.', '3', '5'],
        ['2', '4'],
      ]);
    });

    test('with prefetch 1, a busy worker is passed over', async () => {
      const { tasks, send } = await startWorkers(2);
      await send(LONG_TASK, '2', '3', '4', '5');
      await eventually(() => tasks('started')).toEqual([[LONG_TASK], ['2', '3', '4', '5']]);
    });

    test('a worker killed in mid-task loses nothing', async () => {
      const { workers, tasks, send } = await startWorkers(2);
      await send(LONG_TASK);
      await eventually(() => tasks('started')).toEqual([[LONG_TASK], []]);
      workers[0].child.kill('SIGKILL');
      await eventually(() => tasks('started')).toEqual([[LONG_TASK], [LONG_TASK]]);
    });
  });

  test('the stream processor adds up orders and parks the rest', async () => {
    const name = site.name();
    const { lines } = await serve('stream-input/totals.js', { QUEUE: name, EXCHANGE: name });
    const order = (cents) => JSON.stringify({ customer: 'a', cents });
    await site.send({ exchange: name, key: 'order.placed' }, [order(250), order('many'), order(50)]);
    await eventually(() => lines().slice(1)).toEqual(['{"customer":"a","total":250}', '{"customer":"a","total":300}']);
    const [{ message }] = await site.take(`${name}.parked`, 1);
    expect(message.headers).toMatchObject({
      'parked-error': 'TypeError: not an order',
      'parked-exchange': name,
      'parked-routing-key': 'order.placed',
    });
  });
}

export async function moveByScript(from: Site, to: Site) {
  const queue = await from.queue(['a', 'b']);
  const [bin, file] = ['bin', 'moving.jsonl'].map((name) => join(scratchFolder(), name));
  mkdirSync(bin);
  symlinkSync(CLI, join(bin, 'amqpwire'));
  const env = { FROM_URL: from.url, TO_URL: to.url, PATH: bin + delimiter + process.env.PATH };
  const { code, stderr } = await launch('sh', ['examples/shell/move-queue.sh', queue, file], { env }).ended;
  expect([code, stderr, existsSync(file)]).toEqual([0, '', false]);
  expect([await from.left(queue), await to.left(queue)]).toEqual([[], ['a', 'b']]);
}
