import { existsSync, openSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { wire, withWireTypes } from '../../../src/index.js';
import { eventually, type Site, scratchFolder } from '../../support/site.js';

const numbers = (count, from = 0) => Array.from({ length: count }, (_, index) => String(from + index));
const everyByte = Buffer.from(Array.from({ length: 256 }, (_, index) => index));

export function shellScenarios(site: Site) {
  describe('send and receive', () => {
    test('lines go out and come back in order, and a count takes no more than it prints', async () => {
      const queue = site.name();
      const sent = await site.cli(['send', '--queue', queue, '--declare'], { input: numbers(2500).join('\n') }).ended;
      expect(sent).toMatchObject({ code: 0, stderr: '', lines: [] });
      const received = await site.cli(['receive', '--queue', queue, '--count', '2400']).ended;
      expect(received).toMatchObject({ code: 0, stderr: '', lines: numbers(2400) });
      const rest = await site.take(queue, 100);
      expect(rest.map(({ message, redelivered }) => `${message.body}${redelivered ? '!' : ''}`)).toEqual(
        numbers(100, 2400),
      );
    });

    test('a peek leaves the messages where they were', async () => {
      const queue = await site.queue(['a', 'b', 'c']);
      const peeked = await site.cli(['receive', '--queue', queue, '--peek', '--count', '2']).ended;
      expect(peeked).toMatchObject({ code: 0, lines: ['a', 'b'] });
      expect(await site.left(queue)).toEqual(['a', 'b', 'c']);
    });

    test('a closed pipe loses nothing that was not written', async () => {
      const queue = await site.queue(['first']);
      const { child, ended, lines } = site.cli(['receive', '--queue', queue]);
      await eventually(lines).toEqual(['first']);
      child.stdout.destroy();
      await site.send({ queue }, ['a', 'b']);
      expect(await ended).toMatchObject({ code: 1, stderr: expect.stringContaining('closed the pipe') });
      expect((await site.left(queue)).sort()).toEqual(['a', 'b']);
    });

    test('both commands outlive a break, and nothing is missed', async () => {
      const queue = await site.queue();
      const proxy = await site.proxy();
      const env = { AMQP_URL: proxy.url };
      const receiver = site.cli(['receive', '--queue', queue], { env });
      const sender = site.cli(['send', '--queue', queue], { env, input: null });
      sender.child.stdin.write('0\n');
      await eventually(receiver.lines).toEqual(['0']);
      proxy.cutAfter(2000, 'toBroker');
      sender.child.stdin.end(numbers(200, 1).join('\n'));
      expect(await sender.ended).toMatchObject({ code: 0 });
      proxy.cut();
      await site.send({ queue }, ['201']);
      await eventually(() => new Set(receiver.lines())).toEqual(new Set(numbers(202)));
      expect(sender.stderr() + receiver.stderr()).toContain('reconnected');
      receiver.child.kill('SIGTERM');
      expect(await receiver.ended).toMatchObject({ code: 0 });
    });

    if (site.isJms) return;

    test('an argument or a file is one message, with the properties and headers of the flags', async () => {
      const queue = await site.queue();
      const file = join(scratchFolder(), 'body');
      writeFileSync(file, everyByte);
      const flags = '-H a=1=2 -H n:long=9007199254740993 --header ok:boolean=true --ttl 10m --priority 3 --transient';
      const more = '--content-type text/plain --message-id m --timestamp 2030-01-31T12:00:00+01:00';
      await site.cli(['send', 'é\n', '--queue', queue, ...`${flags} ${more}`.split(' ')]).ended;
      await site.cli(['send', '--file', file, '--queue', queue]).ended;
      const [first, second] = (await site.take(queue, 2)).map(({ message }) => message.toObject());
      expect(first).toMatchObject({
        body: Buffer.from('é\n'),
        headers: { a: '1=2', n: 9007199254740993n, ok: true },
        ttl: 600_000,
        priority: 3,
        durable: false,
        contentType: 'text/plain',
        messageId: 'm',
        timestamp: new Date('2030-01-31T11:00:00Z'),
      });
      expect(second).toMatchObject({ body: everyByte, durable: true });
    });

    test('send fails, and says why, when the queue is missing, even while its input stays open', async () => {
      const { child, ended } = site.cli(['send', '--queue', site.name()], { input: null });
      child.stdin.write('a\n');
      expect(await ended).toMatchObject({ code: 1, stderr: expect.stringContaining('--declare') });
    });

    test.runIf(existsSync('/dev/full'))('a full disk loses nothing', async () => {
      const queue = await site.queue(['a', 'b']);
      const { ended } = site.cli(['receive', '--queue', queue], { stdout: openSync('/dev/full', 'w') });
      expect(await ended).toMatchObject({ code: 1, stderr: expect.stringContaining('ENOSPC') });
      expect(await site.left(queue)).toEqual(['a', 'b']);
    });

    test('a peek that would count towards a delivery limit is refused, unless it is forced', async () => {
      const queue = await site.queue(['precious'], { type: 'quorum' });
      const peek = ['receive', '--queue', queue, '--peek', '--count', '1', '--json'];
      expect(await site.cli(peek).ended).toMatchObject({
        code: 3,
        lines: [],
        stderr: expect.stringContaining('--force'),
      });
      const { lines } = await site.cli([...peek, '--force']).ended;
      expect(JSON.parse(lines[0])).toMatchObject({ body: 'precious', delivery: { redelivered: false } });
      expect(await site.left(queue)).toEqual(['precious']);
    });

    test('an exchange is tapped with its keys, which a move keeps', async () => {
      const exchange = site.name();
      await (await site.open()).session.declareExchange(exchange, { type: 'topic' });
      const tap = site.cli(['receive', '--exchange', exchange, '--key', 'a.*', '--json', '--count', '2']);
      await eventually(() => site.send({ exchange, key: 'a.b' }, ['x']).then(() => true, String)).toBe(true);
      await eventually(() => tap.lines().length).toBe(1);
      await site.cli(['send', '--exchange', exchange, '--json'], { input: tap.lines()[0] }).ended;
      const records = (await tap.ended).lines.map((line) => JSON.parse(line));
      expect(records).toMatchObject(Array(2).fill({ body: 'x', delivery: { exchange, routingKey: 'a.b' } }));
    });

    test('what a failed move had been handed is kept in a file', async () => {
      const input = numbers(20_000).map((body) => `${JSON.stringify({ body })}\n`);
      const env = { TMPDIR: scratchFolder() };
      const { code, stderr } = await site.cli(['send', '--queue', site.name(), '--json'], {
        input: input.join(''),
        env,
      }).ended;
      expect(code).toBe(1);
      expect(readFileSync(/in (\S+unsent\.jsonl)/.exec(stderr)[1], 'utf8')).toBe(input.join(''));
    });
  });
}

const commonHeaders = {
  text: 'é',
  int: 1,
  long: wire.long(1),
  big: 2n ** 62n + 1n,
  short: wire.short(-2),
  float: wire.float(0.5),
  double: wire.double(3),
  bytes: Buffer.of(0, 255),
  when: new Date(1e12),
  yes: true,
};

const nativeMessages = {
  '0-9-1': [
    {
      body: everyByte,
      type: 'order',
      appId: 'shop',
      headers: { ...commonHeaders, nested: { list: [wire.byte(1), { $long: 'a' }] }, price: wire.decimal(995, 2) },
    },
  ],
  '1.0': [
    {
      body: everyByte,
      subject: 'order',
      messageId: wire.uuid('123e4567-e89b-12d3-a456-426614174000'),
      correlationId: 7,
      timestamp: new Date(1e12 + 123),
      annotations: { 'x-opt-kind': wire.symbol('new') },
      headers: { ...commonHeaders, name: wire.symbol('s'), count: wire.ulong(5), exact: new Date(1e12 + 1) },
    },
    { value: 'text' },
    { value: { list: [1, 'two'] } },
  ],
};

/** With the wire types spelled out at every depth. */
function exactly(value) {
  if (Array.isArray(value)) return withWireTypes(value).map(exactly);
  if (value.constructor !== Object) return value;
  return Object.fromEntries(Object.entries(withWireTypes(value)).map(([name, item]) => [name, exactly(item)]));
}

/** `receive --json | send --json` from `home` to `away` and back. */
export async function moveThereAndBack(home: Site, away: Site) {
  const messages = nativeMessages[home.protocol];
  const [first, second, third] = [await home.queue(messages), await away.queue(), await home.queue()];
  async function move(from: Site, source, to: Site, target) {
    const receiver = from.cli(['receive', '--json', '--queue', source, '--count', String(messages.length)]);
    const sender = to.cli(['send', '--json', '--queue', target], { input: null });
    receiver.child.stdout.pipe(sender.child.stdin);
    const ends = await Promise.all([receiver.ended, sender.ended]);
    expect(ends).toMatchObject(Array(2).fill({ code: 0, stderr: '' }));
    return ends[0].lines.map((line) => JSON.parse(line));
  }
  const [atHome] = await move(home, first, away, second);
  const [abroad] = await move(away, second, home, third);
  expect(abroad.body).toEqual({ $binary: everyByte.toString('base64') });
  for (const name in commonHeaders) expect(abroad.headers[name], name).toEqual(atHome.headers[name]);

  for (const [index, { message }] of (await home.take(third, messages.length)).entries()) {
    const { headers = {}, annotations = {}, ...fields } = messages[index];
    expect(exactly(message.headers)).toEqual(headers);
    expect(withWireTypes(message.annotations ?? {})).toMatchObject(annotations);
    expect(message.toObject()).toMatchObject(fields);
  }
}
