import { expect, test } from 'vitest';
import {
  formatResult,
  formatWorkloads,
  parseResult,
  renderReport,
  resolveWorkload,
  runWorkload,
} from '../../../src/workload/index.js';
import { withBrokerSide } from '../../../src/workload/management/findings.js';
import { History } from '../../../src/workload/management/history.js';
import { apiRoot, vhostOf } from '../../../src/workload/management/url.js';
import { fakeApi } from './fake-api.js';

const brief = { topology: { queue: 'jobs' }, messages: 20 };
const healthy = (path) =>
  ({
    'queues/%2F': [
      { name: 'jobs', type: 'classic', node: 'a', policy: '', messages_ready: 7, messages_unacknowledged: 2 },
      { name: 'not-ours', type: 'classic', node: 'a', messages_ready: 900, messages_unacknowledged: 900 },
    ],
    nodes: [{ name: 'a', running: true, mem_used: 2 ** 27, mem_limit: 2 ** 30, disk_free: 1e9, disk_free_limit: 5e7 }],
    'health/checks/alarms': { status: 'ok' },
  })[path];
const textsOf = (run, check) => run.evidence.filter((one) => one.check === check).map(({ text }) => text);

test("a run reads the API, keeps its own queues' figures, and shows the password nowhere", async () => {
  const api = await fakeApi(healthy);
  const result = await runWorkload({ ...brief, management: api.url });
  const [run] = result.runs;
  expect(run.verdict).toBe('passed');
  expect(run.management.samples.at(-1)).toMatchObject({ ready: 7, unacknowledged: 2, memoryBytes: { a: 2 ** 27 } });
  expect(run.management.queues).toMatchObject([{ name: 'jobs', type: 'classic', leader: 'a', policies: [] }]);
  expect(new Set(api.requests.map(({ method, authorization }) => `${method} ${authorization}`))).toEqual(
    new Set([`GET Basic ${btoa('watcher:hunter@2')}`]),
  );
  const page = await renderReport(parseResult(JSON.stringify(result), 'result'), 'html');
  expect(page).toContain('On the broker: memory');
  const dryRun = formatWorkloads([resolveWorkload({ management: [api.url] })]);
  for (const text of [JSON.stringify(result), formatResult(result), page, dryRun]) expect(text).not.toContain('hunter');
});

test.each([
  ['refuses the user', { raw: [401, ''] }, 'refused access'],
  ['fails', { raw: [500, ''] }, 'with 500'],
  ['is some other server', { raw: [200, '<html>'] }, "as RabbitMQ's management API does"],
  ['redirects', { raw: [302, '', { location: '/elsewhere' }] }, 'with 302'],
  ['never answers', undefined, 'did not answer in time'],
])(
  'the run goes on if the API %s',
  async (_, answer, words) => {
    const api = await fakeApi(() => answer);
    const [run] = (await runWorkload({ ...brief, management: api.url })).runs;
    expect(run).toMatchObject({ verdict: 'passed', messages: { consumed: 20 } });
    expect(textsOf(run, 'management')[0]).toContain(words);
    expect(api.requests.filter(({ path }) => path.includes('elsewhere'))).toEqual([]);
    if (answer?.raw[0] === 401) expect(api.requests).toHaveLength(4);
  },
  20_000,
);

test('of several URLs, the next is asked when one fails', async () => {
  const urls = [(await fakeApi(() => ({ raw: [500, ''] }))).url, (await fakeApi(healthy)).url];
  const [run] = (await runWorkload({ ...brief, management: urls })).runs;
  expect(run.management.samples.at(-1).ready).toBe(7);
});

test('an alarm that never clears fails the run', async () => {
  const alarmed = { raw: [503, JSON.stringify({ status: 'failed', alarms: [{ node: 'a', resource: 'disk' }] })] };
  const api = await fakeApi((path) => (path.startsWith('health') ? alarmed : healthy(path)));
  const [run] = (await runWorkload({ ...brief, management: api.url })).runs;
  expect(run.verdict).toBe('failed');
  expect(textsOf(run, 'alarms')).toEqual([expect.stringContaining('a had a disk alarm from 0.0 s on')]);
});

test.each(['amqp://me:hunter2@host', 'http://me:12/hunter2@host', 'http://me:hunter#2@host', 'http://me:hunter%@host'])(
  '%s is refused, and not quoted',
  (management) => {
    expect(() => resolveWorkload({ management })).toThrow(/^management: (?!.*hunter)/);
  },
);

test.each([
  ['http://u:p@host:15672', 'http://host:15672/api/'],
  ['http://host:15672/#/queues', 'http://host:15672/api/'],
  ['https://host/rabbit/api/', 'https://host/rabbit/api/'],
])('the API of %s is at %s', (url, root) => expect(apiRoot(url)).toBe(root));

test.each([
  ['amqp://host', '/'],
  ['amqp://u:p@host/%2F', '/'],
  ['amqps://host/team%2Fblue?heartbeat=5', 'team/blue'],
  ['ws://host/ws', '/'],
])('the vhost of %s is %s', (url, vhost) => expect(vhostOf(url)).toBe(vhost));

const quorum = (leader) => ({ name: 'q', type: 'quorum', node: 'a', leader, members: ['a', 'b'] });

test('an election is one leader change, from the last leader seen to the next', () => {
  const history = new History(['q']);
  for (const [second, leader] of ['a', 'a', undefined, 'b', 'b'].entries())
    history.addQueues(second * 1000, [quorum(leader)]);
  expect(history.finish(5000).leaderChanges).toEqual([{ queue: 'q', from: 'a', to: 'b', afterMs: 1000, atMs: 3000 }]);
});

test('a queue that gives no count leaves the sum unknown, and a stream is left out of it', () => {
  const history = new History(['a', 'b']);
  const a = { name: 'a', messages_ready: 5 };
  expect(history.addQueues(0, [a, { name: 'b', state: 'down' }]).ready).toBeUndefined();
  expect(history.addQueues(0, [a, { name: 'b', type: 'stream', messages_ready: 99 }]).ready).toBe(5);
});

test('a long run keeps a bounded number of samples, and its peak', () => {
  const history = new History([]);
  for (let at = 0; at < 20_000; at++) history.addSample(at, { ready: at === 1235 ? 99 : 1 }, []);
  const { samples } = history.finish(20_000);
  expect(samples.map(({ atMs }) => atMs)).toEqual(Array.from({ length: 2500 }, (_, index) => index * 8));
  expect(samples.filter(({ ready }) => ready === 99)).toMatchObject([{ atMs: 1232 }]);
});

/** A run of ten seconds, as the clients saw it and with what `fill` tells of the broker. */
function judged(kind, fill, { gaps = [], lost = 0 } = {}) {
  const history = new History(['q']);
  history.addQueues(0, [quorum('a')]);
  fill(history);
  const run = {
    verdict: 'passed',
    evidence: [],
    limiter: { kind, text: 'Seen by the clients.' },
    window: { startMs: 0, endMs: 10_000 },
    messages: { lost, unaccounted: 0, refused: 0 },
    service: { due: 100, gaps },
  };
  return withBrokerSide(run as never, [{ management: history.finish(10_000) }] as never);
}

test('a lack of credit during an alarm is put down to the alarm, which does not fail the run once it has cleared', () => {
  const run = judged('credit', (history) => {
    history.addAlarms(2000, [{ node: 'a', resource: 'memory' }]);
    history.addAlarms(5000, []);
  });
  expect(run.verdict).toBe('passed');
  expect(run.limiter).toEqual({ kind: 'alarm', text: expect.stringMatching(/^a had a memory alarm.* 30% of/) });
});

test('an outage names a leader change near it, and not one long after', () => {
  const moveAt = (atMs) => (history) => {
    history.addQueues(atMs - 1000, [quorum('a')]);
    history.addQueues(atMs, [quorum('b')]);
  };
  const gaps = [{ fromMs: 1000, toMs: 2000 }];
  expect(judged('outage', moveAt(3000), { gaps }).limiter.text).toContain('the leader of q moved from a to b');
  expect(judged('outage', moveAt(9000), { gaps }).limiter.text).toBe('Seen by the clients.');
});

test('a policy with a limit is named only if messages are missing', () => {
  const capped = (history) =>
    history.addPolicies(0, [{ name: 'q', policy: 'cap', effective_policy_definition: { 'max-length': 5 } }]);
  expect(textsOf(judged('none', capped, { lost: 3 }), 'policies')).toEqual([
    expect.stringContaining('q is under the policy cap (max-length: 5)'),
  ]);
  expect(textsOf(judged('none', capped), 'policies')).toEqual([]);
});
