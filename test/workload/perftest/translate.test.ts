import { expect, test } from 'vitest';
import { formatWorkloads, fromPerfTest, parseWorkloads } from '../../../src/workload/index.js';
import { planOf } from '../../../src/workload/spec/plan.js';

const translate = (line) => fromPerfTest(line.split(' ').filter(Boolean));

const MEANINGS = {
  '': {
    broker: 'amqp://localhost',
    protocol: '0-9-1',
    runFor: 'forever',
    interval: '1s',
    topology: { exchange: 'direct', exchangeType: 'direct', queuePerConsumer: true, keep: 'exchange' },
    publishers: { count: 1, rate: 'unlimited', messageSize: 12, confirms: false, durable: false },
    consumers: { count: 1, prefetch: 65_535, acks: true },
  },
  '-h amqp://a --protocol 1.0 -d night -z 30 -i 5': {
    broker: 'amqp://a',
    protocol: '1.0',
    name: 'night',
    runFor: '30s',
    interval: '5s',
  },
  '-H amqp://a,amqp://b': { broker: ['amqp://a', 'amqp://b'] },
  '-x 2 -X 3 -r 10 -C 100': { messages: 600, publishers: { count: 6, sessionsPerConnection: 3, rate: 60 } },
  '-y 2 -Y 2 -D 5 -q 7 -L 250': {
    consumers: { count: 4, sessionsPerConnection: 2, messages: 20, prefetch: 7, handlerTime: '250us' },
  },
  '-x 10 -P 5 -prsd 120': { publishers: { rate: 2, randomStartDelay: '120s' } },
  '-x 2 -vr 100:60 -vr 0:10': {
    runFor: 'forever',
    publishers: {
      rate: [
        { rate: 200, for: '60s' },
        { rate: 0, for: '10s' },
      ],
    },
  },
  '-vs 1000:30 -vs 1:5': {
    publishers: {
      messageSize: [
        { size: 1000, for: '30s' },
        { size: 12, for: '5s' },
      ],
    },
  },
  '-s 4 -c 50 -f persistent -f mandatory -a': {
    publishers: { messageSize: 12, confirms: true, maxInFlight: 50, durable: true },
    consumers: { acks: false },
  },
  '-c -1 -C 0 -D 0 -z 0 -q 0 -r -1': {
    runFor: 'forever',
    publishers: { confirms: false, rate: 'unlimited' },
    consumers: { prefetch: 65_535 },
  },
  '-R 2000': { consumers: { handlerTime: '500us' } },
  '-u jobs': { topology: { queue: 'jobs', bindingKey: 'jobs', routingKey: 'jobs', keep: 'exchange', reuse: false } },
  '-u jobs -t topic -k a.b -ad false': {
    topology: { exchange: 'topic', exchangeType: 'topic', routingKey: 'a.b', keep: true },
  },
  '-u jobs -e amq.default': { topology: { exchange: '', routingKey: 'jobs' } },
  '-u jobs -e amq.fanout': { topology: { exchangeType: 'fanout' } },
  '-u jobs -p -sb': { topology: { declare: false } },
  '-y0 -p -e orders -k new': { topology: { declare: false, exchange: 'orders', routingKey: 'new' } },
  '-y0 -p -u jobs -pmessages 9 --size=1000': {
    messages: 9,
    topology: { declare: true, reuse: true, keep: true },
    publishers: { messageSize: 1000 },
    consumers: { count: 0 },
  },
  '-qq -u jobs': { topology: { queueType: 'quorum', keep: true }, publishers: { durable: true } },
  '-sq -u log': {
    topology: { queueType: 'stream' },
    publishers: { durable: true },
    consumers: { prefetch: 200, offset: 'next' },
  },
  '-sq -u log -sco 5000 -mlb 2gb': {
    topology: { arguments: { 'x-max-length-bytes': 2e9 } },
    consumers: { offset: 5000 },
  },
  '-u q -qa x-max-length=10,x-queue-type=quorum -qa x-single-active-consumer=true,x-dead-letter-exchange=amq.default': {
    topology: {
      queueType: 'quorum',
      arguments: { 'x-max-length': 10, 'x-single-active-consumer': true, 'x-dead-letter-exchange': '' },
    },
  },
  '-mp priority=5,expiration=900,tenant=blue,deliveryMode=2 -T text/plain': {
    publishers: {
      durable: true,
      properties: { priority: 5, ttl: '900ms', contentType: 'text/plain' },
      headers: { tenant: 'blue' },
    },
  },
  '-f persistent mandatory -vr 1:2 3:4 -e --consumer-lat 5': {
    topology: { exchange: 'direct' },
    publishers: { durable: true, rate: [{ rate: 1 }, { rate: 3 }] },
    consumers: { handlerTime: '5us' },
  },
  '-h amqps://a?heartbeat=1 -M 9000 -se -sni one,two -b 7 -cri 30-60': {
    broker: 'amqps://a?heartbeat=1&frame_max=9000&auth_mechanism=EXTERNAL&server_name_indication=one',
    heartbeat: '7s',
    recovery: { minDelay: '30s', maxDelay: '60s' },
  },
  '-dcr -ew empty --netty-threads 4': { recovery: false, stopWhenIdle: '1s' },
  '-vl 1000:60 -vl 0:30': {
    consumers: {
      handlerTime: [
        { value: '1000us', for: '60s' },
        { value: '0us', for: '30s' },
      ],
    },
  },
  '-u a,b -q 100 -Q 50': { consumers: { prefetch: 25 } },
  '-po -pi 10 -L 500': { consumers: { pollEvery: '10ms', handlerTime: '10500us' } },
  '-na': { consumers: { failureRate: 1, onFailure: 'requeue' } },
  '-x 0 -p -u log -sco first': { topology: { queueType: 'stream' }, consumers: { offset: 'first' } },
  '-u log -qa x-queue-type=stream -ca x-stream-offset=first': { consumers: { offset: 'first' } },
  '-y 0': { subscribers: [], publishers: { mandatory: false } },
  '-y 0 -f mandatory': { publishers: { mandatory: true } },
  '-t fanout -K': { publishers: { routingKey: { keys: 100_000 } } },
  '-t x-consistent-hash -K -k 1 -qp q%d -qpf 1 -qpt 2 -y 3': {
    subscribers: [
      { queue: 'q1', bindingKey: '1', consumers: { count: 2 } },
      { queue: 'q2', bindingKey: '1', consumers: { count: 1 } },
    ],
  },
  '-r 20 -r 90 -A 100 -ms -hst 10': { publishers: { rate: 20 } },
};

test.each(Object.entries(MEANINGS))('perftest %s', (line, meaning) => {
  const workload = translate(line);
  expect(workload).toMatchObject(meaning);
  expect(parseWorkloads(formatWorkloads([workload]))).toEqual([{ ...workload, broker: expect.anything() }]);
});

test.each([
  ['-qp q-%02d -qpf 9 -qpt 11 -x 4 -y 6', ['2 > q-09 > 2', '1 > q-10 > 2', '1 > q-11 > 2']],
  ['-qp q-%d -qpf 1 -qpt 2 -y 2 -k one', ['1 > q-1+q-2 > 2']],
  ['-qp q-%d -qpf 1 -qpt 2 -y 2 -t fanout', ['1 > q-1+q-2 > 2']],
  ['-u a,b,c -y 2', ['1 > a+b+c > 6']],
  ['-y 2', ['1 > amqpwire.id.1+amqpwire.id.2 > 2']],
])('perftest %s deals publishers > queues > consumers', (line, paths) => {
  const describe = ({ publishers, sources, consumers }) =>
    `${publishers} > ${sources.map(({ queue }) => queue).join('+')} > ${consumers}`;
  expect(planOf(translate(line), 'id').paths.map(describe)).toEqual(paths);
});

test.each([
  [
    '-o2sec=hunter2 --what 1 -o2id me -mda --else',
    /^-o2id, -o2sec: no token.*\n-mda: .*\n--what, --else: not known[^\n]*$/,
  ],
  ['-m 10 -c 5', '-m: it cannot be used with -c'],
  ['-ma 10m', '-ma: expected a duration'],
  ['-ew never', '-ew: expected empty or idle'],
  ['-cri 60-30', '-cri: expected seconds'],
  ['-qf /no/such/file', '-qf: cannot read'],
  ['-E -qq', /^-E: /],
  ['amqp://me:hunter2@host', '"amqp://me:***@host" is not a flag'],
  ['-x', '-x needs a value'],
  ['-u -a', '-u needs a value'],
  ['--autoack=false', '--autoack takes no value'],
  ['-x two', '-x: expected a whole number'],
  ['-q 70000', '-q: expected a whole number from 0 to 65535'],
  ['-r 0', '-r: at 0 PerfTest publishes nothing'],
  ['-r 5 -P 1', '-P: it cannot be used with -r'],
  ['-qq -sq', '-sq: it cannot be used with -qq'],
  ['-vr 100', '-vr: expected VALUE:SECONDS'],
  ['-f immediate', '-f: expected persistent or mandatory'],
  ['-ad no', '-ad: expected true or false'],
  ['-qa durable', '-qa: expected KEY=VALUE'],
  ['-qp q-%d -qpf 1', 'all three of'],
  ['-qp q -qpf 1 -qpt 2', '-qp: expected one %d'],
  ['-qp q%d -qpf 1 -qpt 999999999', '-qpt: expected a number from 1 to 10000'],
  ['-t hashed', /^-t: /],
  ['-u a -e amq.default -k b', /^-k: "b" cannot route/],
  ['--protocol 2', '--protocol: expected 0-9-1 or 1.0'],
])('perftest %s is refused', (line, message) => {
  expect(() => translate(line)).toThrow(message);
});

test('a variable wins over its flag, turns a switch off, and is named in an error', () => {
  const environment = { RATE: '7', AUTOACK: 'false', VARIABLE_SIZE: '20:1,30:2', VERSION: '1.2' };
  expect(fromPerfTest(['-r', '1', '-a'], environment)).toMatchObject({
    publishers: { rate: 7, messageSize: [{ size: 20 }, { size: 30 }] },
    consumers: { acks: true },
  });
  expect(() => fromPerfTest([], { TIME: '%e' })).toThrow(/^TIME: expected a whole number/);
});

test.each(['PERF', 'PERF_'])('with the prefix %s, only variables that begin with it are read', (prefix) => {
  const environment = { RABBITMQ_PERF_TEST_ENV_PREFIX: prefix, PERF_RATE: '7', SIZE: '99' };
  expect(fromPerfTest([], environment).publishers).toMatchObject({ rate: 7, messageSize: 12 });
});
