// What `amqpwire receive` leaves behind in a queue, as another client sees it.
import { describe, expect, test } from 'vitest';
import { rabbitmq } from '../support/brokers.js';
import { command } from '../support/program.js';
import { numbers, PROTOCOLS } from '../support/recovery.js';
import { bodiesOf, READ_ONLY, texts, witnessed } from '../support/witness.js';

const lines = (bodies) => bodies.map((body) => `${body}\n`).join('');
const redelivered = (messages) => bodiesOf(messages.filter(({ fields }) => fields.redelivered));

describe.skipIf(!rabbitmq.managed).each(PROTOCOLS)('receive over %s, with a login that may only read', (protocol) => {
  async function setUp(type, count, table = {}) {
    const witness = await witnessed();
    const queue = await witness.queue(type, table);
    await witness.fill(queue, texts(count));
    const env = { AMQP_URL: (await witness.login(READ_ONLY)).url };
    const receive = (...flags) => command(['receive', '--queue', queue, '--protocol', protocol, ...flags], { env });
    return { receive, expectLeft: (left) => witness.expectLeft(queue, left) };
  }

  test.each([
    ['classic', 1, 1000],
    ['quorum', 3, 1000],
    ['classic', 25, 10],
    ['quorum', 25, 10],
  ])('--count takes no more from a %s queue than its %i, at a prefetch of %i', async (type, count, prefetch) => {
    const { receive, expectLeft } = await setUp(type, 60);
    expect(await receive('--count', count, '--prefetch', prefetch)).toMatchObject({
      code: 0,
      stdout: lines(texts(count)),
    });
    const left = await expectLeft(60 - count);
    expect(bodiesOf(left)).toEqual(texts(60 - count, count));
    expect(redelivered(left)).toEqual([]);
  });

  test('--peek leaves a classic queue in order', async () => {
    const { receive, expectLeft } = await setUp('classic', 5);
    expect(await receive('--peek', '--timeout', '300ms')).toMatchObject({ code: 0, stdout: lines(texts(5)) });
    expect(bodiesOf(await expectLeft(5))).toEqual(texts(5));
  });

  test('--peek is refused on a quorum queue, and the refusals spend none of its limit', async () => {
    const { receive, expectLeft } = await setUp('quorum', 5, { 'x-delivery-limit': 1 });
    for (const _ of numbers(3)) {
      const { code, stdout, stderr } = await receive('--peek');
      expect(code).not.toBe(0);
      expect(stdout).toBe('');
      expect(stderr).toContain('--force');
    }
    const left = await expectLeft(5);
    expect(bodiesOf(left)).toEqual(texts(5));
    expect(redelivered(left)).toEqual([]);
  });

  test('--peek --force costs each message of a quorum queue one delivery, and nothing else', async () => {
    const { receive, expectLeft } = await setUp('quorum', 5);
    expect(await receive('--peek', '--force', '--timeout', '300ms')).toMatchObject({
      code: 0,
      stdout: lines(texts(5)),
    });
    const left = await expectLeft(5);
    expect(bodiesOf(left)).toEqual(texts(5));
    expect(left.map(({ properties }) => properties.headers)).toEqual(Array(5).fill({ 'x-delivery-count': 1 }));
  });
});
