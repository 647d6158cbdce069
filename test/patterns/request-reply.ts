import { describe, expect, test } from 'vitest';
import { json, openRequester, openResponder, text } from '../../src/index.js';
import { eventually, type Site } from '../support/site.js';

const codeOf = (promise) => promise.then(() => 'answered').catch(({ code }) => code);

export function requestReplyScenarios(site: Site) {
  describe('request/reply', () => {
    async function pair(handler, { responding = {}, requesting = {}, url = site.url } = {}) {
      const queue = await site.queue();
      const server = await site.open();
      const responder = await openResponder(server.connection, { queue }, handler, { decode: text, ...responding });
      const { connection } = await site.open({}, url);
      const requester = await openRequester(connection, { queue }, requesting);
      return { queue, responder, requester, connection, server };
    }

    /** A handler that answers each request with its own body, when the test says so. */
    function held() {
      const release = new Map();
      return { release, handler: ({ value }) => new Promise((done) => release.set(value, () => done(value))) };
    }

    test.each([true, false])('replies find their requests in any order (directReplyTo: %s)', async (directReplyTo) => {
      const { release, handler } = held();
      const { requester } = await pair(handler, { requesting: { directReplyTo } });
      const replies = ['a', 'b', 'c'].map((body) => requester.request({ body }));
      await eventually(() => release.size).toBe(3);
      for (const body of ['c', 'a', 'b']) release.get(body)();
      expect((await Promise.all(replies)).map(({ body }) => String(body))).toEqual(['a', 'b', 'c']);
      expect(requester.pending).toBe(0);
    });

    test('a burst past the credit is answered in full, though the caller reuses one buffer', async () => {
      const { requester } = await pair(({ value }) => ({ body: value, headers: { seen: true } }));
      const body = Buffer.alloc(4);
      const wanted = Array.from({ length: 1500 }, (_, index) => String(1000 + index));
      const replies = await Promise.all(wanted.map((digits) => requester.request({ body: body.fill(digits) })));
      expect(replies.map((reply) => String(reply.body))).toEqual(wanted);
      expect(replies[0].headers.seen).toBe(true);
    });

    test("the responder's errors come back, and it goes on", async () => {
      const { requester, responder, queue } = await pair(
        ({ value }) => {
          if (value === 1) throw Object.assign(new RangeError('too small'), { code: 'E_SMALL' });
          return value === 2 ? { body: 42 } : undefined;
        },
        { responding: { decode: json } },
      );
      const failure = (body) => requester.request({ body }).catch((error) => error);
      const cause = { name: 'RangeError', message: 'too small', code: 'E_SMALL' };
      expect(await failure('1')).toMatchObject({ code: 'REMOTE_FAILED', cause });
      expect(await failure('{')).toMatchObject({ code: 'REMOTE_FAILED', cause: { name: 'SyntaxError' } });
      expect(await failure('2')).toMatchObject({ code: 'REMOTE_FAILED', cause: { code: 'INVALID_ARGUMENT' } });
      expect((await requester.request({ body: '3' })).body).toHaveLength(0);
      await responder.close();
      expect(await site.left(queue)).toEqual([]);
    });

    test('a request times out or is cancelled by itself, and its late reply is dropped', async () => {
      const { release, handler } = held();
      const { requester } = await pair(handler);
      const controller = new AbortController();
      const patient = requester.request({ body: 'patient' });
      const cancelled = codeOf(requester.request({ body: 'cancelled' }, { signal: controller.signal }));
      await eventually(() => release.size).toBe(2);
      expect(await codeOf(requester.request({ body: 'hasty', ttl: 60_000 }, { timeout: 20 }))).toBe('TIMEOUT');
      await eventually(() => release.size).toBe(3);
      controller.abort();
      expect(await cancelled).toBe('ABORTED');
      expect(await codeOf(requester.request({ body: '' }, { signal: controller.signal }))).toBe('ABORTED');
      for (const body of ['hasty', 'cancelled', 'patient']) release.get(body)();
      expect(String((await patient).body)).toBe('patient');
    });

    test('a break fails what was sent at once, and holds new requests for the new address', async () => {
      const proxy = await site.proxy();
      const { release, handler } = held();
      const { requester, connection } = await pair(handler, { url: proxy.url, requesting: { timeout: 600_000 } });
      const before = codeOf(requester.request({ body: 'before' }));
      await eventually(() => release.has('before')).toBe(true);
      proxy.refuse();
      proxy.cut();
      expect(await before).toBe('IN_DOUBT');
      expect(connection.state).toBe('recovering');
      expect(await codeOf(requester.request({ body: 'expired' }, { timeout: 1 }))).toBe('TIMEOUT');
      const during = requester.request({ body: 'during' });
      proxy.refuse(false);
      await eventually(() => [...release.keys()]).toEqual(['before', 'during']);
      for (const answer of release.values()) answer();
      expect(String((await during).body)).toBe('during');
    });

    test('a request whose responder loses its connection is answered after it', async () => {
      const queue = await site.queue();
      const proxy = await site.proxy();
      let runs = 0;
      const handler = () => (++runs === 1 ? new Promise(() => proxy.cut()) : 'second time');
      await openResponder((await site.open({}, proxy.url)).connection, { queue }, handler);
      const requester = await openRequester((await site.open()).connection, { queue });
      expect(String((await requester.request({ body: '' })).body)).toBe('second time');
    });

    test('closing waits for the replies in hand, and maxPending bounds them', async () => {
      const { release, handler } = held();
      const { requester, responder } = await pair(handler, { requesting: { maxPending: 1 } });
      const reply = requester.request({ body: 'a' });
      expect(await codeOf(requester.request({ body: 'b' }))).toBe('NOT_SENT');
      await eventually(() => release.size).toBe(1);
      const closed = Promise.all([requester.close(), responder.close()]);
      release.get('a')();
      expect(String((await reply).body)).toBe('a');
      await closed;
      expect(await Promise.all([requester.closed, responder.closed])).toEqual([undefined, undefined]);
      expect(await codeOf(requester.request({ body: 'c' }))).toBe('NOT_SENT');
    });

    test('closing the connection leaves no request waiting', async () => {
      const { requester, connection } = await pair(held().handler);
      const outcome = codeOf(requester.request({ body: 'a' }));
      await connection.close();
      expect(await outcome).toBe('IN_DOUBT');
    });

    if (site.isJms) return;

    test('a request that reaches no queue fails without waiting', async () => {
      const requester = await openRequester((await site.open()).connection, {
        exchange: 'amq.direct',
        key: site.name(),
      });
      expect(await codeOf(requester.request({ body: '' }, { timeout: 600_000 }))).toBe('UNROUTABLE');
    });

    test('a bad reply address neither stops the responder nor comes round again', async () => {
      const seen = [];
      const { queue, requester, responder } = await pair(({ value }) => String(seen.push(value)));
      await site.send({ queue }, [{ body: 'lost', replyTo: 'nowhere' }, { body: 'one way' }]);
      await requester.request({ body: 'next' });
      await responder.close();
      expect([seen, await site.left(queue)]).toEqual([['lost', 'one way', 'next'], []]);
    });
  });
}
