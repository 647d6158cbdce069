import { readFileSync } from 'node:fs';
import amqplib from 'amqplib';
import { expect, onTestFinished, test } from 'vitest';
import { eventually, onEmbeddedBroker } from './support/site.js';

const MESSAGES = 60;
const PREFETCH = 50;

/** The options that the guide gives for a call, read from its table. */
function optionsFor(call) {
  const row = readFileSync('docs/migrating.md', 'utf8')
    .split('\n')
    .find((line) => line.startsWith(`| ${call} |`));
  const [, options] = /\| .*(\{ [^}]*settle[^}]* \})/.exec(row);
  return new Function('n', `return ${options}`)(PREFETCH);
}

onEmbeddedBroker((site) => {
  test.each([
    ['`prefetch(n)`, `consume(q, handler)`', PREFETCH, {}],
    ['`consume(q, handler, { prefetch: n })`', PREFETCH, {}],
    ['`consume(q, handler)`, with no prefetch', 0, {}],
    ['`consume(q, handler, { noAck: true })`', 0, { noAck: true }],
  ])("the guide's mapping of %s runs as many handlers at once as amqplib", async (call, prefetch, theirOptions) => {
    const running = { amqplib: 0, amqpwire: 0 };
    const neverEnding = (client) => () => new Promise(() => running[client]++);
    const filledQueue = () => site.queue(Array(MESSAGES).fill('x'));

    const theirs = await amqplib.connect(site.url);
    onTestFinished(() => theirs.close());
    const channel = await theirs.createChannel();
    await channel.prefetch(prefetch);
    await channel.consume(await filledQueue(), neverEnding('amqplib'), theirOptions);

    const { connection, session } = await site.open();
    await session.consume({ queue: await filledQueue() }, neverEnding('amqpwire'), optionsFor(call));
    const expected = prefetch || MESSAGES;
    await eventually(() => running).toEqual({ amqplib: expected, amqpwire: expected });
    await connection.close({ timeout: 0 });
    expect(running.amqpwire).toBe(expected);
  });
});
