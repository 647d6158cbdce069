import { readdirSync } from 'node:fs';
import { expect, onTestFinished, test } from 'vitest';
import { startBroker } from '../../src/broker/index.js';
import { eventually, onEmbeddedBroker, Site, scratchFolder } from '../support/site.js';
import { exampleScenarios, moveByScript, startExample } from './scenarios.js';

/** Plays Storm's side of the multilang protocol. */
async function hostSpout(site: Site, env) {
  const pidDir = scratchFolder();
  const { child, lines, ended } = startExample(site, 'storm-spout/spout.js', env, [], null);
  let read = 0;
  async function tell(message, last = 'sync') {
    child.stdin.write(`${JSON.stringify(message, null, 1)}\nend\n`);
    await eventually(() => lines().slice(read).slice(-2).join()).toMatch(new RegExp(`"${last}".*,end$`));
    const answers = lines().slice(read);
    read += answers.length;
    return answers.filter((line) => line !== 'end').map((line) => JSON.parse(line));
  }
  async function nextTuple() {
    for (;;) {
      const emit = (await tell({ command: 'next' })).find(({ command }) => command === 'emit');
      if (emit) return emit;
    }
  }
  expect(await tell({ conf: {}, pidDir, context: {} }, 'pid')).toEqual([{ pid: child.pid }]);
  expect(readdirSync(pidDir)).toEqual([String(child.pid)]);
  return { child, ended, tell, nextTuple };
}

// The examples negotiate the protocol. On 1.0 they are run against Artemis.
onEmbeddedBroker(
  (site) => {
    exampleScenarios(site);

    test('the shell script moves a queue to another broker', async () => {
      const other = await startBroker();
      onTestFinished(() => other.close());
      await moveByScript(site, new Site(other.url, '1.0'));
    });

    test('the spout maps ack and fail to settlements, in any order, and outlives a break', async () => {
      const queue = await site.queue(['1', '2', '3']);
      const proxy = await site.proxy();
      const { child, ended, tell, nextTuple } = await hostSpout(site, { QUEUE: queue, AMQP_URL: proxy.url });
      const stale = await nextTuple();
      proxy.cut();
      await eventually(() => proxy.counts.connections).toBe(2);
      await tell({ command: 'ack', id: stale.id });

      const emits = [await nextTuple(), await nextTuple(), await nextTuple()];
      expect(emits.map(({ tuple }) => tuple)).toEqual([[1], [2], [3]]);
      await tell({ command: 'ack', id: emits[2].id });
      await tell({ command: 'fail', id: emits[0].id });
      const again = await nextTuple();
      expect(again.tuple).toEqual([1]);
      await tell({ command: 'ack', id: again.id });
      child.stdin.end();
      expect(await ended).toMatchObject({ code: 0 });
      expect(await site.left(queue)).toEqual(['2']);
    });
  },
  ['0-9-1'],
);
