import { once } from 'node:events';
import rhea from 'rhea';
import { expect, onTestFinished, test } from 'vitest';
import { client, ownBroker, PROTOCOLS } from './support.js';

const notImplemented = (what) => `the embedded broker does not implement ${what}`;

test.each(PROTOCOLS)('over %s, declarations that it cannot honour are refused by name', async (protocol) => {
  const { session, queue, exchange } = await client((await ownBroker()).url, protocol);
  await expect(queue({ type: 'stream' })).rejects.toMatchObject({
    code: 'UNSUPPORTED',
    brokerText: expect.stringContaining(notImplemented('streams')),
  });
  await expect(exchange('x-consistent-hash')).rejects.toThrow(notImplemented('the exchange type x-consistent-hash'));
  expect((await session.checkQueue(await queue({ arguments: { mine: 1 } }))).messageCount).toBe(0);
});

test('1.0 features that it lacks refuse their link', async () => {
  const { url } = await ownBroker();
  const ours = await client(url, '1.0');
  const address = `/queues/${await ours.queue()}`;
  const { hostname: host, port } = new URL(url);
  // With no user name, rhea skips SASL.
  const connection = rhea.create_container().connect({ host, port, reconnect: false });
  onTestFinished(() => connection.on('disconnected', () => {}).close());
  const attempts = [
    [notImplemented('filters, such as jms-selector'), { source: { address, filter: rhea.filter.selector('a = 1') } }],
    [notImplemented('browsing'), { source: { address, distribution_mode: 'copy' } }],
    ["an address is /queues/Q, /exchanges/X or /exchanges/X/KEY, not 'bare'", { source: 'bare' }],
  ];
  for (const [description, options] of attempts) {
    const link = connection.open_receiver(options);
    await once(link, 'receiver_error');
    expect(link.error.description).toBe(description);
  }
  const transact = async () => {
    const session = await ours.connection.openSession({ transactional: true });
    await session.publisher({ address });
    await session.commit();
  };
  await expect(transact()).rejects.toMatchObject({ code: 'UNSUPPORTED' });
});
