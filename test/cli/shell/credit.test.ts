import { expect, onTestFinished, test, vi } from 'vitest';
import { tellOfCreditWaits } from '../../../src/cli/shell/credit.js';
import { useVirtualClock } from '../../support/scripted-peer.js';
import { Peer10 } from '../../support/scripted-peer-10.js';

async function withoutCredit(confirmed) {
  useVirtualClock();
  const written = vi.spyOn(process.stderr, 'write').mockReturnValue(true);
  onTestFinished(() => written.mockRestore());
  const peer = await Peer10.connected();
  const link = await peer.publisher(await peer.session(), {}, { credit: 0 });
  tellOfCreditWaits(link.publisher, confirmed);
  return { peer, link, told: () => written.mock.calls.filter(([line]) => line.includes('waiting for credit')).length };
}

test('a wait for credit is told once, and ends when credit comes', async () => {
  const { peer, link, told } = await withoutCredit(() => 0);
  await vi.advanceTimersByTimeAsync(5000);
  expect(told()).toBe(1);
  link.grant(1);
  await peer.idle();
  await vi.advanceTimersByTimeAsync(5000);
  expect(told()).toBe(1);
});

test('a link that uses up each credit as it comes is not waiting', async () => {
  let confirmed = 0;
  const { told } = await withoutCredit(() => confirmed++);
  await vi.advanceTimersByTimeAsync(5000);
  expect(told()).toBe(0);
});
