import { ByteReader } from '../codec/byte-reader.js';
import { framings, MAX_FRAME_SIZE } from '../codec/framing.js';
import type { Protocol } from '../codec/message.js';
import { joinAlone, type Slab } from '../codec/slab.js';
import { TOKEN_PATH } from '../dialects/rabbitmq-management.js';
import { type DecodedFrame, frameReaders } from '../frame-reader/frame-decoder.js';
import { FrameReader, type FrameSink } from '../frame-reader/frame-reader.js';

export interface TraceEvent {
  direction: 'in' | 'out';
  protocol: Protocol;
  /** In bytes. */
  size: number;
  frame: DecodedFrame | { type: 'undecodable'; problem: string };
}

/** What a SCRAM server sends is enough to test guesses at the password. */
const SECRET_FIELDS = ['response', 'initialResponse', 'newSecret', 'challenge', 'additionalData'];
const BLANK = Buffer.alloc(8, '(hidden)');

function blankSecrets(frame: DecodedFrame): DecodedFrame {
  const body = frame.type === 'method' ? frame.method : frame.type === 'sasl' ? frame.performative : {};
  for (const name of SECRET_FIELDS) if (name in body) Reflect.set(body, name, BLANK);
  if (frame.type === 'amqp' && (frame.payload as Buffer | undefined)?.includes(TOKEN_PATH)) frame.payload = BLANK;
  return frame;
}

/** Decodes one direction's frames for a listener. It exists only on a connection that has one. */
export class Tracer implements FrameSink {
  private readonly protocol: Protocol;
  private readonly direction: TraceEvent['direction'];
  private readonly listener: (event: TraceEvent) => void;
  private reader: FrameReader | undefined = undefined;

  constructor(protocol: Protocol, direction: TraceEvent['direction'], listener: (event: TraceEvent) => void) {
    this.protocol = protocol;
    this.direction = direction;
    this.listener = listener;
  }

  /** For bytes that no reader has split yet. */
  chunk(chunk: Buffer): void {
    this.reader ??= new FrameReader(framings[this.protocol], MAX_FRAME_SIZE, this);
    try {
      this.reader.push(chunk);
    } catch (error) {
      this.reader = undefined;
      this.emit(chunk.length, { type: 'undecodable', problem: (error as Error).message });
    }
  }

  frame(slab: Slab, start: number, end: number): void {
    let frame: TraceEvent['frame'];
    try {
      // From a copy, so that no view in this frame shows a secret that was in another.
      frame = blankSecrets(frameReaders[this.protocol](ByteReader.of(joinAlone([slab.slice(start, end)]))));
    } catch (error) {
      frame = { type: 'undecodable', problem: (error as Error).message };
    }
    this.emit(end - start, frame);
  }

  protocolHeader(bytes: Buffer): void {
    this.emit(bytes.length, { type: 'protocol-header', bytes });
  }

  /** A listener runs later, so that whatever it does cannot land in the middle of a read or a write. */
  private emit(size: number, frame: TraceEvent['frame']): void {
    queueMicrotask(() => this.listener({ direction: this.direction, protocol: this.protocol, size, frame }));
  }
}
