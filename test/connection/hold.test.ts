/** When accepts reach the broker, on a virtual clock. */
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { Hold } from '../../src/connection/hold.js';
import { Peer10 } from '../support/scripted-peer-10.js';
import { Peer091 } from '../support/scripted-peer-091.js';

describe.each([
  ['0-9-1', Peer091, 'basic.ack'],
  ['1.0', Peer10, 'disposition'],
])('%s', (_protocol, Peer, accept) => {
  /** A consumer that has just accepted its first message. */
  async function busy(options, handler = () => {}) {
    vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout', 'performance'] });
    onTestFinished(() => void vi.useRealTimers());
    const peer = await Peer.connected();
    vi.mocked(Hold.prototype.continues).mockRestore();
    const session = await peer.session();
    const link = await peer.consumer(session, options, handler);
    vi.advanceTimersByTime(1000);
    await peer.take();
    const heard = async () => (await peer.take()).map(({ kind }) => kind);
    const later = (millis) => {
      vi.advanceTimersByTime(millis);
      return heard();
    };
    const deliver = () => {
      link.deliver('x');
      return heard();
    };
    expect(await deliver()).toContain(accept);
    return { peer, session, link, heard, later, deliver };
  }

  it('accepts that follow each other closely go out together, every 2 ms', async () => {
    const { later, deliver } = await busy({ prefetch: 100 });
    for (let round = 0; round < 3; round++) {
      expect([...(await deliver()), ...(await later(1)), ...(await deliver()), ...(await later(1))]).toEqual([]);
      expect(await deliver()).toEqual([accept]);
    }
  });

  it('the last of a burst goes out after 4 ms, and then none is held for a while', async () => {
    const { later, deliver } = await busy({ prefetch: 100 });
    expect([...(await deliver()), ...(await later(3))]).toEqual([]);
    expect(await later(1)).toEqual([accept]);
    await later(79);
    expect([await deliver(), await deliver()]).toEqual([[accept], [accept]]);
    await later(1);
    expect(await deliver()).toEqual([]);
  });

  it.each([1, 4])('nothing that the broker needs is held, with a prefetch of %d', async (prefetch) => {
    const { deliver } = await busy({ prefetch });
    const heard = [];
    for (let count = 0; count < 8; count++) heard.push((await deliver()).includes(accept));
    expect(heard.filter(Boolean).length).toBeGreaterThanOrEqual(prefetch === 1 ? 8 : 4);
  });

  it('the broker has room again by the time that half of the prefetch is used', async () => {
    const { deliver } = await busy({ prefetch: 100 });
    let held = 0;
    while ((await deliver()).length === 0 && held < 100) held++;
    expect(held).toBeGreaterThan(20);
    expect(held).toBeLessThan(50);
  });

  it('a refusal is not held, nor is a send, and each takes the accepts along', async () => {
    let refuses = false;
    const { peer, session, heard, deliver } = await busy(
      { prefetch: 100 },
      (delivery) => refuses && delivery.requeue(),
    );
    const { publisher } = await peer.publisher(session, { confirm: false });
    await heard();
    expect(await deliver()).toEqual([]);
    void publisher.send({ body: 'x' });
    expect(await heard()).toContain(accept);
    expect(await deliver()).toEqual([]);
    refuses = true;
    expect(await deliver()).toHaveLength(2);
  });

  it('closing sends what is held', async () => {
    const { peer, deliver } = await busy({ prefetch: 100 });
    expect(await deliver()).toEqual([]);
    await peer.oblige(peer.connection.close());
    expect(peer.frames.map(({ kind }) => kind)).toContain(accept);
  });
});
