export interface Pulse {
  /** Bytes so far, each way. */
  readonly bytesIn: number;
  readonly bytesOut: number;
  sendHeartbeat(): void;
  peerSilent(millis: number): void;
}

const SHORTEST_TICK = 10;

/**
 * Keeps the peer from timing us out, and notices when it goes silent. Either time may be 0, for never.
 * Silence is counted in ticks and not by the clock, so that a blocked event loop is not blamed on the peer.
 */
export function startHeartbeat(pulse: Pulse, sendWithin: number, deadAfter: number): NodeJS.Timeout | undefined {
  const tick = Math.max(Math.min(sendWithin / 2 || Infinity, deadAfter / 4 || Infinity), SHORTEST_TICK);
  if (tick === Infinity) return undefined;
  let { bytesIn, bytesOut } = pulse;
  let silentFor = 0;
  let quietFor = 0;
  return setInterval(() => {
    silentFor = pulse.bytesIn === bytesIn ? silentFor + tick : 0;
    quietFor = pulse.bytesOut === bytesOut ? quietFor + tick : 0;
    // The last write may have been up to a tick before it was noticed.
    if (sendWithin > 0 && quietFor + 2 * tick > sendWithin) {
      pulse.sendHeartbeat();
      quietFor = 0;
    }
    ({ bytesIn, bytesOut } = pulse);
    if (deadAfter > 0 && silentFor >= deadAfter) pulse.peerSilent(silentFor);
  }, tick);
}
