import { AmqpError } from '../support/errors.js';

export interface Pulse {
  /** Bytes so far, each way. */
  readonly bytesIn: number;
  readonly bytesOut: number;
  sendHeartbeat(): void;
  peerSilent(millis: number): void;
}

const SHORTEST_TICK = 10;
/** A peer that has given up on us is found out within this of the event loop's waking. */
const BLAME_MILLIS = 1000;

/** The last time that the event loop, which every connection shares, was blocked for long enough to miss heartbeats. */
let lastStall = { millis: 0, endedAt: -Infinity };

/** A peer that hears no heartbeats just hangs up, so the reason has to come from our side. */
export function blameStall(error: AmqpError): AmqpError {
  if (performance.now() - lastStall.endedAt > BLAME_MILLIS || !error.retryable) return error;
  const reason = `the event loop was blocked for ${Math.round(lastStall.millis)} ms, so no heartbeats were sent`;
  return new AmqpError('HEARTBEAT_MISSED', 'connection', `${reason}; ${error.message}`, { cause: error });
}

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
  let tickedAt = performance.now();
  return setInterval(() => {
    const now = performance.now();
    if (sendWithin > 0 && now - tickedAt > 2 * sendWithin) lastStall = { millis: now - tickedAt, endedAt: now };
    tickedAt = now;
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
