// With the real Qpid JMS client at the other end.
import { spawn } from 'node:child_process';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { beforeAll, describe, expect, test } from 'vitest';
import { installJars } from '../../scripts/brokers/packages.js';
import { openRequester, openResponder, text } from '../../src/index.js';
import { activemq, artemis } from '../support/brokers.js';
import { eventually, Site } from '../support/site.js';

for (const broker of [activemq, artemis]) {
  describe.runIf(broker.managed)(`JMS on ${broker.name}`, () => {
    const site = new Site(broker.url, '1.0', true);
    /** Gives Neighbour.java a command, and resolves to its answer. */
    let jms;

    beforeAll(async () => {
      const jars = await installJars('qpid-jms', 'Install Maven and a JDK (17 or later).');
      const options = ['-Dfile.encoding=UTF-8', '-Dorg.slf4j.simpleLogger.defaultLogLevel=warn'];
      const program = ['scripts/brokers/qpid-jms/Neighbour.java', `amqp://${new URL(broker.url).host}`];
      const child = spawn('java', [...options, '--class-path', join(jars, '*'), ...program], {
        stdio: ['pipe', 'pipe', 'inherit'],
      });
      const answers = createInterface(child.stdout)[Symbol.asyncIterator]();
      jms = async (...words) => {
        child.stdin.write(`${words.join(' ')}\n`);
        return (await answers.next()).value;
      };
      return () => void child.kill('SIGKILL');
    });

    test.each([
      [{ value: 'héllo' }, 'TextMessage héllo'],
      [{ body: 'héllo', contentType: 'text/plain' }, 'TextMessage héllo'],
      [{ body: 'héllo' }, 'BytesMessage of 6'],
    ])('%o arrives as %s', async (message, seen) => {
      expect(await jms('receive', await site.queue([message]), 'one')).toBe(seen);
    });

    test.each(['correlationId', 'messageId'])('it answers our requester, correlating by %s', async (field) => {
      const queue = await site.queue();
      expect(await jms('respond', queue, field)).toBe('responding');
      const requester = await openRequester((await site.open()).connection, { queue });
      const replies = await Promise.all(['a', 'b'].map((value) => requester.request({ value })));
      expect(replies.map(({ body }) => String(body))).toEqual(['TextMessage a', 'TextMessage b']);
    });

    test.each(['temporary', 'named'])(
      'our responder answers it on a %s queue that it reads only later',
      async (kind) => {
        const queue = await site.queue();
        const { connection, errors } = await site.open();
        let runs = 0;
        const shout = ({ value }) => ({ value: value.toUpperCase(), headers: { runs: ++runs } });
        const responder = await openResponder(connection, { queue }, shout, { decode: text });
        const reply = jms('request', queue, kind === 'named' ? site.name() : kind);
        await eventually(() => runs).toBe(1);
        await responder.close();
        await site.send({ queue: `${queue}.answered` }, ['yes']);
        expect([await reply, errors]).toEqual(['TextMessage HÉLLO', []]);
      },
    );

    test('a delivery time given as a Date holds a message back until then', async () => {
      const due = new Date(Date.now() + 1500);
      const at = (time) => ({ 'x-opt-delivery-time': time });
      const queue = await site.queue([
        { body: 'in an hour', annotations: at(new Date(Date.now() + 3_600_000)) },
        { body: 'soon', annotations: at(due) },
      ]);
      expect(String((await site.take(queue, 1))[0].message.body)).toBe('soon');
      expect(await site.left(queue)).toEqual([]);
    });
  });
}
