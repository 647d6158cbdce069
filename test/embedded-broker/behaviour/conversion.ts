import { expect, test } from 'vitest';
import { amqp10, wire } from '../../../src/codec.js';
import { client } from '../support.js';

const UUID = '01234567-89ab-cdef-0123-456789abcdef';

export function conversionBehaviour(url) {
  async function cross(from, to, ...messages) {
    const [publishing, consuming] = [await client(url(), from), await client(url(), to)];
    const name = await publishing.queue();
    await publishing.send(name, ...messages);
    const got = await consuming.takeAll(name);
    expect(got[0]).toMatchObject({ exchange: '', routingKey: name, redelivered: false });
    return got.map(({ message }) => message);
  }
  const fields = (message, expected) => Object.fromEntries(Object.keys(expected).map((key) => [key, message[key]]));
  const common = {
    messageId: 'id',
    correlationId: 'correlation',
    contentType: 'text/plain',
    contentEncoding: 'identity',
    durable: true,
    priority: 3,
    ttl: 600_000,
  };

  test('from 0-9-1 to 1.0', async () => {
    const long = 'x'.repeat(256);
    const headers = { text: 'é', int: 1, flag: true, long, table: { a: 1 }, list: [1], 'x-trace': 'on', 'x-list': [1] };
    const timestamp = new Date(1_700_000_000_000);
    const [full, plain] = await cross(
      '0-9-1',
      '1.0',
      { ...common, body: 'body', headers, timestamp, replyTo: 'a b', appId: 'app', type: 'kind' },
      { body: '', durable: false, messageId: `urn:uuid:${UUID}` },
    );
    const expected = {
      ...common,
      body: Buffer.from('body'),
      headers: { text: 'é', int: 1, flag: true, long },
      timestamp,
      replyTo: '/queues/a%20b',
      groupId: 'app',
    };
    expect(fields(full, expected)).toEqual(expected);
    expect(full.annotations).toMatchObject({ 'x-trace': 'on', 'x-list': [1], 'x-basic-type': 'kind' });
    expect([plain.body.length, plain.durable, plain.messageId]).toEqual([0, false, wire.uuid(UUID)]);
  });

  test('from 1.0 to 0-9-1', async () => {
    const [full, numbered, binary] = await cross(
      '1.0',
      '0-9-1',
      {
        ...common,
        body: 'body',
        headers: { text: 'é', symbol: wire.symbol('s'), ulong: wire.ulong(7), short: wire.short(-2) },
        annotations: { 'x-trace': 'on', 'x-basic-type': 'kind' },
        timestamp: new Date(1_700_000_000_999),
        replyTo: '/queues/a%20b',
        groupId: 'app',
        subject: 'lost',
      },
      { body: '', durable: false, messageId: 42, correlationId: wire.uuid(UUID) },
      { body: '', messageId: Buffer.of(0xff, 0) },
    );
    const expected = {
      ...common,
      body: Buffer.from('body'),
      timestamp: new Date(1_700_000_000_000),
      replyTo: 'a b',
      appId: 'app',
      type: 'kind',
    };
    expect(fields(full, expected)).toEqual(expected);
    expect(full.headers).toMatchObject({ text: 'é', symbol: 's', ulong: 7, short: -2, 'x-trace': 'on' });
    expect([numbered.messageId, numbered.correlationId, numbered.durable]).toEqual(['42', `urn:uuid:${UUID}`, false]);
    expect([binary.messageId, binary.headers['x-message-id']]).toEqual([undefined, Buffer.of(0xff, 0)]);
  });

  test('a 1.0 body that is not bytes stays encoded on 0-9-1, and is itself again on the way back', async () => {
    const [{ body, type }] = await cross('1.0', '0-9-1', { value: { a: [1, 'two'] } });
    expect(type).toBe('amqp-1.0');
    expect(amqp10.decodeSections(body)).toEqual([{ kind: 'amqp-value', value: { a: [1, 'two'] } }]);
    const [{ value }] = await cross('0-9-1', '1.0', { body, type });
    expect(value).toEqual({ a: [1, 'two'] });
  });
}
