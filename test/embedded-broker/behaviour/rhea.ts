import { once } from 'node:events';
import rhea from 'rhea';
import { expect, onTestFinished, test } from 'vitest';
import { client, eventually, newName } from '../support.js';

export function rheaBehaviour(url) {
  async function open(declaration?) {
    const ours = await client(url(), '1.0');
    const queue = await ours.queue(declaration);
    const { hostname: host, port, username, password } = new URL(url());
    const login = { username: username || 'guest', password: password || 'guest' };
    const container = rhea.create_container().on('error', () => {});
    const connection = container.connect({ host, port, ...login, reconnect: false }).on('disconnected', () => {});
    onTestFinished(() => connection.close());
    const sender = async (target) => {
      const link = connection.open_sender({ target });
      await once(link, 'sendable');
      return link;
    };
    const receiver = async (source, options = {}) => {
      const got = [];
      const link = connection.open_receiver({ source, ...options }).on('message', (context) => got.push(context));
      await once(link, 'receiver_open');
      const until = (total) => eventually(() => got.length).toBe(total);
      return { link, got, until };
    };
    return { ours, queue, address: `/queues/${queue}`, connection, sender, receiver };
  }

  const outcomeOf = (link, message) =>
    new Promise((resolve) => {
      const sent = link.send(message);
      for (const name of ['accepted', 'released', 'rejected']) {
        link.on(name, ({ delivery }) => delivery === sent && resolve(name));
      }
    });

  test('it sends and receives every kind of body, with all its sections', async () => {
    const { queue, address, sender, receiver } = await open();
    const link = await sender(address);
    const { got, until } = await receiver(address);
    const full = {
      body: { a: [1, 2] },
      subject: 's',
      durable: true,
      application_properties: { n: 1 },
    };
    const large = rhea.message.data_section(Buffer.alloc(300_000, 7));
    for (const message of [{ ...full, message_annotations: { 'x-mine': 1 } }, { body: 'text' }, { body: large }]) {
      expect(await outcomeOf(link, message)).toBe('accepted');
    }
    await until(3);
    const message_annotations = { 'x-mine': 1, 'x-exchange': '', 'x-routing-key': queue };
    expect(got[0].message).toMatchObject({ ...full, message_annotations, first_acquirer: true });
    expect(got[1].message.body).toBe('text');
    expect(got[2].message.body.content.equals(large.content)).toBe(true);
  });

  test('the anonymous relay accepts, releases or rejects each message by its address', async () => {
    const { address, sender } = await open();
    const link = await sender({});
    const addresses = [address, '/exchanges/amq.direct/nowhere', `/exchanges/${newName()}`, undefined, address];
    const outcomes = [];
    for (const to of addresses) outcomes.push(await outcomeOf(link, { to, body: 'a' }));
    expect(outcomes).toEqual(['accepted', 'released', 'rejected', 'rejected', 'accepted']);
  });

  test.each([
    ['settled', 1],
    ['mixed', 2],
  ])('a refused message that came settled ends its %s link, as it can have no outcome', async (_, snd_settle_mode) => {
    const { connection } = await open();
    const link = connection.open_sender({ target: {}, snd_settle_mode });
    await once(link, 'sendable');
    link.send({ to: `/exchanges/${newName()}`, body: 'a' }).settled = true;
    await eventually(() => link.error?.condition).toBe('amqp:not-found');
  });

  test('credit is obeyed, and a drain uses up what is left', async () => {
    const { ours, queue, address, receiver } = await open();
    await ours.send(queue, 'a', 'b', 'c');
    const { link, got, until } = await receiver(address, { credit_window: 0 });
    link.add_credit(2);
    await until(2);
    expect(await ours.count(queue)).toBe(1);
    link.add_credit(5);
    link.drain_credit();
    await once(link, 'receiver_drained');
    expect([got.length, link.credit]).toEqual([3, 0]);
  });

  test('a quorum queue counts failed deliveries, and keeps what they were marked with', async () => {
    const { ours, queue, address, receiver } = await open({ type: 'quorum' });
    await ours.send(queue, 'a');
    const { got, until } = await receiver(address, { autoaccept: false });
    await until(1);
    got[0].delivery.release();
    await until(2);
    got[1].delivery.modified({
      delivery_failed: true,
      message_annotations: { 'x-why': 'no' },
    });
    await until(3);
    const seen = got.map(({ message }) => [message.first_acquirer, message.delivery_count ?? 0]);
    expect(seen).toEqual([
      [true, 0],
      [false, 0],
      [false, 1],
    ]);
    expect(got[2].message.message_annotations).toMatchObject({ 'x-why': 'no', 'x-delivery-count': 2 });
  });

  test('a dynamic source is a queue that lasts as long as its link', async () => {
    const { ours, receiver } = await open();
    const source = { dynamic: true, expiry_policy: 'link-detach', capabilities: ['temporary-queue'] };
    const { link, until } = await receiver(source);
    const { address } = link.source;
    await ours.send({ address }, 'reply');
    await until(1);
    link.close();
    await once(link, 'receiver_close');
    const name = decodeURIComponent(address.slice('/queues/'.length));
    await eventually(() => ours.session.checkQueue(name).catch(({ code }) => code)).toBe('NOT_FOUND');
  });

  test('direct reply-to carries replies from either protocol, and drops one that finds no credit', async () => {
    const { receiver, sender, ours, queue } = await open();
    const source = { dynamic: true, expiry_policy: 'link-detach', capabilities: ['rabbitmq:volatile-queue'] };
    const { link, got, until } = await receiver(source, { snd_settle_mode: 1, credit_window: 0 });
    const { address } = link.source;
    expect(address).toMatch(/^\/queues\/amq\.rabbitmq\.reply-to\./);
    const relay = await sender({});
    expect(await outcomeOf(relay, { to: address, body: 'too soon' })).toBe('accepted');
    await ours.count(queue);
    link.add_credit(2);
    await outcomeOf(relay, { to: `/queues/${queue}`, reply_to: address, body: 'request' });
    await outcomeOf(relay, { to: address, body: 'from 1.0' });
    await until(1);
    const responder = await client(url(), '0-9-1');
    const [{ message }] = await responder.takeAll(queue);
    await responder.send(message.replyTo, 'from 0-9-1');
    await until(2);
    expect([got[0].message.body, String(got[1].message.body.content)]).toEqual(['from 1.0', 'from 0-9-1']);
  });

  test('x-cc adds routing keys, and is CC on 0-9-1', async () => {
    const { ours, address, sender, receiver } = await open();
    const [copy, other] = [await ours.queue(), await client(url(), '0-9-1')];
    await outcomeOf(await sender(address), { body: 'a', message_annotations: { 'x-cc': [copy] } });
    expect((await other.takeAll(copy))[0].message.headers).toEqual({ CC: [copy] });
    await other.send(newName(), { body: 'b', headers: { CC: [copy] } });
    const { got, until } = await receiver(`/queues/${copy}`);
    await until(1);
    expect(got[0].message.message_annotations['x-cc']).toEqual([copy]);
  });

  test('a link with rabbitmq:priority is served first, while it has credit', async () => {
    const { address, sender, receiver } = await open();
    const usual = await receiver(address);
    const first = await receiver(address, {
      credit_window: 0,
      properties: { 'rabbitmq:priority': rhea.types.wrap_int(5) },
    });
    first.link.add_credit(2);
    const link = await sender(address);
    for (const body of ['a', 'b', 'c']) await outcomeOf(link, { body });
    await Promise.all([first.until(2), usual.until(1)]);
    expect([...first.got, ...usual.got].map(({ message }) => message.body)).toEqual(['a', 'b', 'c']);
  });

  test('a full queue rejects a message, and the link goes on', async () => {
    const { ours, queue, address, sender } = await open({
      arguments: { 'x-max-length': 1, 'x-overflow': 'reject-publish' },
    });
    const link = await sender(address);
    expect([await outcomeOf(link, { body: 'a' }), await outcomeOf(link, { body: 'b' })]).toEqual([
      'accepted',
      'rejected',
    ]);
    await ours.session.purgeQueue(queue);
    expect(await outcomeOf(link, { body: 'c' })).toBe('accepted');
  });

  test('deleting a queue ends the links that have used it', async () => {
    const { ours, queue, address, sender, receiver } = await open();
    const [sending, { link: receiving, until }] = [await sender(address), await receiver(address)];
    await outcomeOf(sending, { body: 'a' });
    await until(1);
    const ended = Promise.all([once(sending, 'sender_error'), once(receiving, 'receiver_error')]);
    await ours.session.deleteQueue(queue);
    await ended;
    expect([sending.error.condition, receiving.error.condition]).toEqual(Array(2).fill('amqp:resource-deleted'));
  });

  test('a link to nowhere is refused, and the session goes on', async () => {
    const { address, connection, sender } = await open();
    for (const [role, terminus, kind] of [
      ['sender', 'target', 'queues'],
      ['sender', 'target', 'exchanges'],
      ['receiver', 'source', 'queues'],
    ]) {
      const link = connection[`open_${role}`]({ [terminus]: `/${kind}/${newName()}`, credit_window: 0 });
      await once(link, `${role}_error`);
      expect(link.error.condition).toBe('amqp:not-found');
    }
    expect(await outcomeOf(await sender(address), { body: 'a' })).toBe('accepted');
  });
}
