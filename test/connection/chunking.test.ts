import { expect, it } from 'vitest';
import { watch } from '../support/scripted-peer.js';
import { Peer10 } from '../support/scripted-peer-10.js';
import { Peer091 } from '../support/scripted-peer-091.js';

/** Holds a whole conversation, with everything that the peer says at one go cut by `cut`, and says what happened. */
async function converse(Peer, cut) {
  const peer = new Peer();
  const unsent = [];
  const { idle } = peer;
  let longest = 0;
  peer.write = (bytes) => unsent.push(bytes);
  peer.idle = () => {
    const bytes = Buffer.concat(unsent.splice(0));
    longest = Math.max(longest, bytes.length);
    for (const chunk of cut(bytes)) if (chunk.length > 0) peer.stream.push(chunk);
    return idle.call(peer);
  };
  [peer.connection] = await Promise.all([peer.dial(), peer.handshake().then(peer.idle)]);
  const session = await peer.session();
  const outgoing = await peer.publisher(session);
  const incoming = await peer.consumer(session);
  const sends = ['one', 'two'].map((body) => watch(outgoing.publisher.send({ body })));
  await peer.idle();
  peer.frameSize = 80;
  incoming.deliver('');
  outgoing.refuse(outgoing.receive());
  peer.heartbeat();
  incoming.deliver('several frames '.repeat(5));
  outgoing.accept(outgoing.receive());
  peer.closeConnection();
  await peer.idle();
  const bodies = incoming.deliveries.map(({ message }) => String(message.body));
  return { events: [...bodies, ...sends.map(({ state }) => state), peer.connection.error?.brokerText], longest };
}

it.each([
  ['0-9-1', Peer091],
  ['1.0', Peer10],
])('%s: a byte at a time, or cut at any offset, gives the same events', async (_protocol, Peer) => {
  const { events, longest } = await converse(Peer, (bytes) => [bytes]);
  expect(events).toEqual(['', 'several frames '.repeat(5), 'REFUSED', 'resolved', 'going down']);
  expect((await converse(Peer, (bytes) => [...bytes].map((byte) => Buffer.of(byte)))).events).toEqual(events);
  for (let at = 1; at < longest; at++) {
    expect((await converse(Peer, (bytes) => [bytes.subarray(0, at), bytes.subarray(at)])).events).toEqual(events);
  }
});
