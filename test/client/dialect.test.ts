import { expect, test } from 'vitest';
import { Peer10 } from '../support/scripted-peer-10.js';

test("what the user gives as a dialect replaces that part of the broker's", async () => {
  const peer = await Peer10.connected({ dialect: { queue: (name) => ({ address: `mine/${name}` }) } });
  const { publisher } = await peer.publisher(await peer.session());
  expect([publisher.address, peer.connection.dialect.hasTopics]).toEqual(['mine/q', true]);
});

test('a misspelt field of a dialect is refused', async () => {
  await expect(new Peer10().dial({ dialect: { queues: () => {} } })).rejects.toThrow('"queues" is not known');
});
