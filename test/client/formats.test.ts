import { gunzipSync, gzipSync } from 'node:zlib';
import * as v from 'valibot';
import { expect, test } from 'vitest';
import { z } from 'zod';
import { decode, json, text } from '../../src/index.js';
import { onEmbeddedBroker } from '../support/site.js';

const schemas = [
  ['zod', z.object({ cents: z.string().transform(Number) })],
  ['valibot', v.object({ cents: v.pipe(v.string(), v.transform(Number)) })],
] as const;

onEmbeddedBroker((site) => {
  async function sendWith(options, message, connectOptions = {}) {
    const queue = await site.queue();
    const publisher = await (await site.open(connectOptions)).session.publisher({ queue }, options);
    await publisher.send(message);
    return (await site.take(queue, 1))[0].message;
  }

  /** The value that a consumer makes of the message, or the error that it reports. */
  async function consumeWith(decoding, message, connectOptions = {}) {
    const queue = await site.queue([message]);
    const { session } = await site.open(connectOptions);
    return new Promise((resolve) =>
      session.consume({ queue }, ({ value }) => resolve(value), { decode: decoding, onError: resolve }),
    );
  }

  test.each([
    [json, { a: 'é' }, '{"a":"é"}', 'application/json'],
    [text, 'é', 'é', 'text/plain'],
    [(value) => ({ body: value.join(), contentType: 'text/csv' }), [1, 2], '1,2', 'text/csv'],
  ])('an encoder makes the body and the content type (%#)', async (encode, value, body, contentType) => {
    expect(await sendWith({ encode }, { value, messageId: 'id' })).toMatchObject({
      body: Buffer.from(body),
      contentType,
      messageId: 'id',
    });
  });

  test("a message's own content type wins", async () => {
    expect((await sendWith({ encode: json }, { value: 1, contentType: 'application/ld+json' })).contentType).toBe(
      'application/ld+json',
    );
  });

  test.each([
    [{ value: undefined }, 'no form for undefined'],
    [{ value: 1n }, 'could not be encoded'],
    [{ body: '{}' }, 'takes { value }'],
  ])('what cannot be encoded is refused (%#)', async (message, words) => {
    await expect(sendWith({ encode: json }, message)).rejects.toMatchObject({
      code: 'INVALID_ARGUMENT',
      message: expect.stringContaining(words),
    });
  });

  test.each(schemas)('a %s schema checks both ways, and reads what it wrote', async (_name, schema) => {
    expect(decode(await sendWith({ encode: schema }, { value: { cents: '250' } }), schema)).toEqual({ cents: 250 });
    await expect(sendWith({ encode: schema }, { value: { cents: 1 } })).rejects.toThrow('schema: cents: ');
    expect(await consumeWith(schema, '{"cents":1}')).toMatchObject({
      code: 'DECODE_FAILED',
      message: expect.stringContaining('cents: '),
    });
  });

  test('an asynchronous schema is refused, not passed', async () => {
    const schema = z.number().refine(async () => false);
    expect((await consumeWith(schema, '1')).message).toContain('asynchronous');
  });

  test('gzip is applied when the publisher or the message asks for it', async () => {
    for (const message of [
      await sendWith({ encode: text, gzip: true }, { value: 'x' }),
      await sendWith({ encode: text }, { value: 'x', contentEncoding: 'gzip' }),
    ]) {
      expect([message.contentEncoding, String(gunzipSync(message.body))]).toEqual(['gzip', 'x']);
    }
  });

  test('a format gets the body unzipped, and a plain function gets it as it came', async () => {
    const message = { body: gzipSync('[1]'), contentEncoding: 'GZIP' };
    expect(await consumeWith(json, message)).toEqual([1]);
    expect(await consumeWith((body) => body, message)).toEqual(message.body);
    expect((await consumeWith(json, { ...message, body: '[1]' })).message).toContain('not gzip');
  });

  test('the size limit holds for the unzipped body, both ways', async () => {
    const [limit, value] = [{ maxMessageSize: 1000 }, 'x'.repeat(1001)];
    await expect(sendWith({ encode: text, gzip: true }, { value }, limit)).rejects.toMatchObject({
      code: 'LIMIT_EXCEEDED',
    });
    expect(await consumeWith(text, { body: gzipSync(value), contentEncoding: 'gzip' }, limit)).toMatchObject({
      cause: { code: 'LIMIT_EXCEEDED' },
    });
  });

  if (site.protocol === '1.0')
    test('a value body is taken as it is, and a string value as text', async () => {
      expect(await consumeWith(schemas[0][1], { value: { cents: '3' } })).toEqual({ cents: 3 });
      expect(await consumeWith(json, { value: '{"a":1}' })).toEqual({ a: 1 });
      for (const value of [0, { a: 1 }]) expect((await consumeWith(text, { value })).message).toContain('not text');
    });
});
