/** A blocked event loop is named as the cause of a break only where it can be one. */
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { useVirtualClock } from '../support/scripted-peer.js';
import { Peer10 } from '../support/scripted-peer-10.js';
import { Peer091 } from '../support/scripted-peer-091.js';

describe.each([
  ['0-9-1', Peer091],
  ['1.0', Peer10],
])('%s', (_protocol, Peer) => {
  it.each([
    ['hangUp', 2, 'HEARTBEAT_MISSED'],
    ['hangUp', 0, 'CONNECTION_LOST'],
    ['closeConnection', 2, 'CLOSED_BY_PEER'],
    ['closeConnection', 0, 'CLOSED_BY_PEER'],
  ])('after a stall, %s with a heartbeat of %d s is %s', async (ending, heartbeat, code) => {
    useVirtualClock();
    await Peer.connected({ heartbeat: 2 }, { idleTimeOut: 2000 });
    const peer = await Peer.connected({ heartbeat }, { idleTimeOut: heartbeat * 1000 });
    const later = performance.now() + 10_000;
    const clock = vi.spyOn(performance, 'now').mockReturnValue(later);
    onTestFinished(() => clock.mockRestore());
    await vi.advanceTimersByTimeAsync(500);
    peer[ending]();
    expect(await peer.connection.closed).toMatchObject({ code });
  });
});
