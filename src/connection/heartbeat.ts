/**
 * Keeps the peer from timing us out, and notices when it goes silent. One timer compares the socket's byte counts from
 * tick to tick, so traffic costs nothing here. Silence is counted in ticks and not by the clock, so that a blocked
 * event loop is not blamed on the peer.
 */
import { AmqpError } from '../support/errors.js';

export interface HeartbeatSocket {
  /** Bytes so far, each way. */
  readonly bytesIn: number;
  readonly bytesOut: number;
  sendHeartbeat(): void;
  peerSilent(millis: number): void;
}

const SHORTEST_TICK = 10;
/** If the peer gave up while the event loop was blocked, we learn of it within this long afterwards. */
const BLAME_MILLIS = 1000;
/** How 1.0 brokers close a connection that has been idle for too long. A 0-9-1 broker just hangs up. */
const IDLE_CONDITION = 'amqp:resource-limit-exceeded';

export class Heartbeat {
  private readonly sendWithin: number;
  private readonly timer: NodeJS.Timeout | undefined;
  private tickedAt = performance.now();
  /** The last time that the event loop was blocked for long enough for this peer to miss our heartbeats. */
  private stall = { millis: 0, endedAt: -Infinity };

  /** In milliseconds: the longest that we may be quiet, and the longest that the peer may. 0 is for ever. */
  constructor(socket: HeartbeatSocket, sendWithin: number, deadAfter: number) {
    this.sendWithin = sendWithin;
    const tick = Math.max(Math.min(sendWithin / 2 || Infinity, deadAfter / 4 || Infinity), SHORTEST_TICK);
    let { bytesIn, bytesOut } = socket;
    let silentFor = 0;
    let quietFor = 0;
    const onTick = (): void => {
      this.noteStall();
      silentFor = socket.bytesIn === bytesIn ? silentFor + tick : 0;
      quietFor = socket.bytesOut === bytesOut ? quietFor + tick : 0;
      // The last write may have been up to a tick before it was noticed.
      if (sendWithin > 0 && quietFor + 2 * tick > sendWithin) {
        socket.sendHeartbeat();
        quietFor = 0;
      }
      ({ bytesIn, bytesOut } = socket);
      if (deadAfter > 0 && silentFor >= deadAfter) socket.peerSilent(silentFor);
    };
    this.timer = tick === Infinity ? undefined : setInterval(onTick, tick);
  }

  stop(): void {
    clearInterval(this.timer);
  }

  /** Names our own stall as the cause of a break, unless the peer gave another reason. */
  explain(error: AmqpError): AmqpError {
    this.noteStall();
    const mayBeTimeout = error.code === 'CONNECTION_LOST' || error.brokerCode === IDLE_CONDITION;
    if (!mayBeTimeout || performance.now() - this.stall.endedAt > BLAME_MILLIS) return error;
    const reason = `the event loop was blocked for ${Math.round(this.stall.millis)} ms, so no heartbeats were sent`;
    return new AmqpError('HEARTBEAT_MISSED', 'connection', `${reason}; ${error.message}`, { cause: error });
  }

  private noteStall(): void {
    const now = performance.now();
    const millis = now - this.tickedAt;
    if (this.sendWithin > 0 && millis > 2 * this.sendWithin) this.stall = { millis, endedAt: now };
    this.tickedAt = now;
  }
}
