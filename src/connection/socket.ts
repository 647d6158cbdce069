/**
 * One socket with its frame reader, outbox and heartbeat: the same for both protocols, and for client and broker.
 *
 * Node calls `space`, `advance` and `push` from its own read callbacks, where an exception would end the process. So
 * whatever is thrown while reading becomes one `faulted` event, after which the socket is over and reads are dropped.
 */
import { framings } from '../codec/framing.js';
import type { Protocol } from '../codec/message.js';
import type { Slab } from '../codec/slab.js';
import { FrameReader, type FrameSink } from '../frame-reader/frame-reader.js';
import { AmqpError, asAmqpError, messageOf } from '../support/errors.js';
import { Heartbeat, type HeartbeatSocket } from './heartbeat.js';
import { Outbox } from './outbox.js';
import { type TraceEvent, Tracer } from './trace.js';
import { isTlsFault, type ReadTarget, type Transport } from './transport.js';

export interface SocketEvents extends FrameSink {
  drained(): void;
  /** A frame could not be read, or its handler threw. Nothing more is read, but a close frame can still be sent. */
  faulted(error: AmqpError): void;
  /** The socket is dead, and not by `hangUp`. */
  broken(error: AmqpError): void;
}

const heartbeats: Record<Protocol, Uint8Array> = {
  '0-9-1': Uint8Array.of(8, 0, 0, 0, 0, 0, 0, 0xce),
  '1.0': Uint8Array.of(0, 0, 0, 8, 2, 0, 0, 0),
};

/** Long enough for the close frame to be sent, and short enough not to hold a process up. */
const LINGER_MILLIS = 250;

/** Where bytes land once the socket is over. Nothing reads it. */
const UNREAD = Buffer.alloc(16 * 1024);

const IGNORE_EVENTS: SocketEvents = { frame() {}, protocolHeader() {}, drained() {}, faulted() {}, broken() {} };

export class FramedSocket implements ReadTarget, HeartbeatSocket {
  readonly reader: FrameReader;
  readonly outbox: Outbox;
  bytesIn = 0;
  heartbeat: Heartbeat | undefined = undefined;
  private readonly protocol: Protocol;
  private events: SocketEvents;
  private readonly outgoingTracer: Tracer | undefined;
  private transport: Transport | undefined = undefined;
  private isOver = false;

  constructor(protocol: Protocol, maxFrameSize: number, events: SocketEvents, trace?: (event: TraceEvent) => void) {
    this.protocol = protocol;
    this.events = events;
    const sink = trace === undefined ? events : tee(new Tracer(protocol, 'in', trace), events);
    this.reader = new FrameReader(framings[protocol], maxFrameSize, sink);
    this.reader.allowsLookahead = trace === undefined;
    this.outgoingTracer = trace && new Tracer(protocol, 'out', trace);
    this.outbox = new Outbox({
      drained: () => this.events.drained(),
      overflowed: () =>
        this.break(new AmqpError('PROTOCOL_VIOLATION', 'connection', 'the peer sends but does not read')),
    });
  }

  get bytesOut(): number {
    return this.outbox.written;
  }

  attach(transport: Transport): void {
    this.transport = transport;
    this.outbox.connect(transport.sink, this.outgoingTracer && ((chunk) => this.outgoingTracer?.chunk(chunk)));
    const lost = (cause?: unknown): void => {
      if (this.isOver) return;
      const reason = cause instanceof Error ? messageOf(cause) : 'the peer closed the socket';
      const code = isTlsFault(cause) ? 'TLS_FAILED' : 'CONNECTION_LOST';
      const error = new AmqpError(code, 'connection', `the connection was lost: ${reason}`, {
        cause: cause instanceof Error ? cause : undefined,
      });
      // Data that was read before the break is queued by nextTick too, and must be handled first.
      process.nextTick(() => this.break(error));
    };
    transport.stream.on('error', lost).on('end', lost).on('close', lost);
    if (transport.stream.destroyed) lost();
  }

  /** In milliseconds: the longest that we may be quiet, and the longest that the peer may. */
  keepAlive(sendWithin: number, deadAfter: number): void {
    if (!this.isOver) this.heartbeat = new Heartbeat(this, sendWithin, deadAfter);
  }

  sendRaw(bytes: Uint8Array): void {
    this.outbox.raw(bytes);
    this.outbox.commit();
  }

  sendHeartbeat(): void {
    this.outbox.raw(heartbeats[this.protocol]);
    this.outbox.commit();
    this.outbox.flush();
  }

  peerSilent(millis: number): void {
    this.break(
      new AmqpError(
        'HEARTBEAT_MISSED',
        'connection',
        `the peer has sent nothing, not even a heartbeat, for ${millis} ms`,
      ),
    );
  }

  /** Node asks for this after every read, even one that ended in a fault and left the reader in mid-buffer. */
  space(): Buffer {
    try {
      if (!this.isOver) return this.reader.space();
    } catch (error) {
      this.fault(error);
    }
    return UNREAD;
  }

  advance(count: number): void {
    if (this.isOver) return;
    this.bytesIn += count;
    try {
      this.reader.advance(count);
    } catch (error) {
      this.fault(error);
    }
  }

  push(chunk: Uint8Array): void {
    if (this.isOver) return;
    this.bytesIn += chunk.length;
    try {
      this.reader.push(chunk);
    } catch (error) {
      this.fault(error);
    }
  }

  /** Writes what is left, and closes. With `linger`, the peer is given a moment to read it. */
  hangUp(linger: boolean): void {
    if (this.isOver) return;
    if (linger) this.outbox.flush();
    this.isOver = true;
    this.reader.sink = IGNORE_EVENTS;
    // A closed socket lives until a full garbage collection, and would keep the whole connection alive with it.
    this.events = IGNORE_EVENTS;
    this.outbox.disconnect();
    this.heartbeat?.stop();
    const stream = this.transport?.stream;
    if (!linger || stream === undefined || stream.destroyed) {
      stream?.destroy();
      return;
    }
    const timer = setTimeout(() => stream.destroy(), LINGER_MILLIS).unref();
    stream.once('close', () => clearTimeout(timer)).end();
  }

  private fault(thrown: unknown): void {
    if (this.isOver) return;
    const { code, message, brokerCode } = asAmqpError(thrown, 'PROTOCOL_VIOLATION', 'connection');
    this.events.faulted(new AmqpError(code, 'connection', message, { cause: thrown, brokerCode, retryable: true }));
    this.hangUp(true);
  }

  private break(error: AmqpError): void {
    if (this.isOver) return;
    const { events } = this;
    this.hangUp(false);
    events.broken(error);
  }
}

function tee(first: FrameSink, second: FrameSink): FrameSink {
  return {
    frame(slab: Slab, start: number, end: number): void {
      first.frame(slab, start, end);
      second.frame(slab, start, end);
    },
    protocolHeader(header: Buffer): void {
      first.protocolHeader(header);
      second.protocolHeader(header);
    },
  };
}
