import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, describe, expect, test } from 'vitest';
import { perfTestArguments } from '../../scripts/brokers/perftest.js';
import { describeFlags } from '../../src/workload/perftest/flags.js';
import { rabbitmq } from '../support/brokers.js';
import { scratchFolder, startCommand, startProgram } from '../support/program.js';
import { witness } from '../workload/scenarios.js';

describe.skipIf(!rabbitmq.available)('beside the real PerfTest', () => {
  let java;
  beforeAll(async () => {
    java = ['-XX:TieredStopAtLevel=1', '-Dfile.encoding=UTF-8', ...(await perfTestArguments())];
  }, 600_000);

  const theirs = (line) => startProgram('java', [...java, '-h', rabbitmq.url, ...line.split(' ')]).ended;
  async function ours(line) {
    const { stdout, stderr } = await startCommand(['perftest', '-h', rabbitmq.url, '--json', ...line.split(' ')]).ended;
    expect(stdout, stderr).not.toBe('');
    return JSON.parse(stdout).runs[0];
  }
  /** Sends in one step and takes in the next. No message can have waited longer than `most` milliseconds. */
  async function inTurn(send, take) {
    const began = Date.now();
    await send();
    const sent = Date.now();
    const taken = await take();
    return { taken, sent, most: Date.now() - began };
  }

  describe.each(['0-9-1', '1.0'])('with ours on %s', (protocol) => {
    test('we consume its messages, with a latency that lies between the two runs', async () => {
      const queue = (await witness(rabbitmq.url)).name();
      const { taken, sent, most } = await inTurn(
        () => theirs(`-y 0 -u ${queue} -C 200 -c 1 -ms`),
        () => ours(`-x 0 -p -u ${queue} -D 200 --protocol ${protocol}`),
      );
      expect(taken).toMatchObject({ verdict: 'passed', messages: { consumed: 200, foreign: 0 } });
      const { count, min, max } = taken.latencyMicros.endToEnd;
      expect(count).toBe(200);
      expect(min / 1000).toBeGreaterThan((Date.parse(taken.startedAt) - sent) * 0.99);
      expect(max / 1000).toBeLessThan(most * 1.01);
    });

    test('it consumes ours, and reports a latency that lies between the two runs', async () => {
      const other = await witness(rabbitmq.url);
      const queue = other.name();
      const { taken, most } = await inTurn(
        () => ours(`-y 0 -u ${queue} -C 200 -c 10 -s ${protocol === '1.0' ? 1000 : 12} --protocol ${protocol}`),
        // PerfTest times only messages with its own key, and only from a moment after it starts to consume.
        () => theirs(`-x 0 -p -u ${queue} -k ${queue} -D 200 -L 10000 -ms`),
      );
      const latencies = /consumer latency min\S+ ([\d/]+) ms\s*$/.exec(taken.stdout)?.[1].split('/').map(Number);
      expect(latencies, taken.stdout).toHaveLength(5);
      // No JVM starts in 20 ms.
      expect(latencies[0]).toBeGreaterThan(20);
      expect(latencies[4]).toBeLessThan(most * 1.1);
    });
  });

  test('without -ms its messages are counted, and no latency is made up for them', async () => {
    const queue = (await witness(rabbitmq.url)).name();
    await theirs(`-y 0 -u ${queue} -C 20 -c 1 -s 100`);
    const run = await ours(`-x 0 -p -u ${queue} -D 20`);
    expect(run).toMatchObject({ messages: { consumed: 20 }, latencyMicros: { endToEnd: { count: 0 } } });
  });

  test.each([
    ['a list of queues', ([a, b]) => `-u ${a},${b} -x 2`, [20, 20]],
    ['a pattern', ([a]) => `-qp ${a.slice(0, -1)}%d -qpf 1 -qpt 2 -x 3`, [20, 10]],
    ['a pattern with one key', ([a]) => `-qp ${a.slice(0, -1)}%d -qpf 1 -qpt 2 -X 2 -k ${a}`, [20, 20]],
  ])('one command line fills %s alike', async (_, flagsFor, depths) => {
    const other = await witness(rabbitmq.url);
    for (const tool of [theirs, ours]) {
      const stem = other.name();
      const queues = [`${stem}-1`, `${stem}-2`];
      // PerfTest does not wait for its last confirms.
      await tool(`${flagsFor(queues)} -y 0 -C 10 -c 1`);
      const depthOf = async (queue) => (await other.channel.checkQueue(queue)).messageCount;
      await expect.poll(() => Promise.all(queues.map(depthOf)), { timeout: 20_000 }).toEqual(depths);
      for (const queue of queues) await other.channel.deleteQueue(queue);
    }
  });

  test.each(['-qq -qa x-max-length=99', '-sq'])(
    '%s declares the same queue, and the CSV has the same columns',
    async (flags) => {
      const queue = (await witness(rabbitmq.url)).name();
      const [their, our] = ['theirs.csv', 'ours.csv'].map((name) => join(scratchFolder(), name));
      // A PerfTest run of one second can leave its file empty.
      await theirs(`${flags} -u ${queue} -y 0 -r 5 -z 3 -o ${their}`);
      // The broker refuses a declaration that differs from the first.
      const run = await ours(`${flags} -u ${queue} -y 0 -C 5 -c 5 -o ${our}`);
      expect(run.messages.confirmed).toBe(5);
      const [theirHeader, ourHeader] = [their, our].map((file) => readFileSync(file, 'utf8').split(/\r?\n/)[0]);
      expect(ourHeader).toBe(theirHeader);
    },
  );

  test('we know each of its flags, by both names, and take a value where it does', async () => {
    const helps = await Promise.all([theirs('--help'), theirs('--metrics-help')]);
    const known = helps.flatMap(({ stdout }) => stdout.match(/-\S+,--\S+( <arg>)?/g));
    const claimed = [...describeFlags().matchAll(/^ {2}(-\S+), (--\S+)( \S)?/gm)];
    expect(known.length).toBeGreaterThan(100);
    expect(claimed.map(([, short, long, value]) => `${short},${long}${value ? ' <arg>' : ''}`).sort()).toEqual(
      known.sort(),
    );
  });
});
