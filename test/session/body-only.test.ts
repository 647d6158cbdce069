/** A message with only a body takes a short path on 0-9-1, which must write what the general one does. */
import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { watch } from '../support/scripted-peer.js';
import { Peer10 } from '../support/scripted-peer-10.js';
import { Peer091 } from '../support/scripted-peer-091.js';

const bodies = fc.oneof(
  fc.uint8Array({ maxLength: 5000, size: 'max' }),
  fc.string({ unit: 'grapheme', maxLength: 500, size: 'max' }),
  fc.constant(''),
);

describe.each([
  ['0-9-1', Peer091, { frameMax: 4096 }],
  ['1.0', Peer10, { maxFrameSize: 4096 }],
])('%s', (_protocol, Peer, offer) => {
  async function open() {
    const peer = await Peer.connected({}, offer);
    return { peer, ...(await peer.publisher(await peer.session())) };
  }

  it('it is written as it would be with a field at its default', async () => {
    const { peer, publisher, receive } = await open();
    await fc.assert(
      fc.asyncProperty(bodies, async (body) => {
        for (const message of [{ body }, { body, durable: true }]) publisher.write(message, () => {});
        await peer.idle();
        const [{ id: _, ...bare }, { id: __, ...general }] = [receive(), receive()];
        expect(bare).toEqual(general);
      }),
      { numRuns: 100 },
    );
  });

  it('a getter on its class is not overlooked', async () => {
    const { peer, publisher, receive } = await open();
    class Order {
      body = 'x';
      get contentType() {
        return 'text/plain';
      }
    }
    for (const message of [new Order(), { body: 'x', contentType: 'text/plain' }]) publisher.write(message, () => {});
    await peer.idle();
    expect({ ...receive(), id: 0 }).toEqual({ ...receive(), id: 0 });
  });
});

it('0-9-1: a return is matched to it, and not to its neighbour', async () => {
  const peer = await Peer091.connected();
  const { publisher, receive, sendBack, accept } = await peer.publisher(await peer.session());
  const sends = ['a', 'b'].map((body) => watch(publisher.send({ body })));
  await peer.idle();
  const [, second] = [receive(), receive()];
  sendBack(second);
  accept(second, true);
  await peer.idle();
  expect(sends.map(({ state }) => state)).toEqual(['resolved', 'UNROUTABLE']);
});
