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

/** What shows that a 1.0 message carries a token: RabbitMQ's path for one, and the words of claims-based security. */
const TOKEN_MARKS = [TOKEN_PATH, '$cbs', 'put-token', 'set-token'];

function blankSecrets(frame: DecodedFrame): DecodedFrame {
  const body = frame.type === 'method' ? frame.method : frame.type === 'sasl' ? frame.performative : {};
  for (const name of SECRET_FIELDS) if (name in body) Reflect.set(body, name, BLANK);
  return frame;
}

/** Decodes one direction's frames for a listener. It exists only on a connection that has one. */
export class Tracer implements FrameSink {
  private readonly protocol: Protocol;
  private readonly direction: TraceEvent['direction'];
  private readonly listener: (event: TraceEvent) => void;
  private reader: FrameReader | undefined = undefined;
  /** By channel and handle: the links to a token node, and those that are in the middle of a message with a token. */
  private readonly hiddenLinks = new Map<string, 'always' | 'this message'>();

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
      if (frame.type === 'amqp') this.blankTokens(frame);
    } catch (error) {
      frame = { type: 'undecodable', problem: (error as Error).message };
    }
    this.emit(end - start, frame);
  }

  protocolHeader(bytes: Buffer): void {
    this.emit(bytes.length, { type: 'protocol-header', bytes });
  }

  private blankTokens(frame: DecodedFrame & { type: 'amqp' }): void {
    const { channel, performative } = frame;
    if (performative.kind !== 'attach' && performative.kind !== 'transfer') return;
    const link = `${channel} ${performative.handle}`;
    if (performative.kind === 'attach') {
      const { target } = performative;
      if (target?.kind === 'target' && target.address?.includes('$cbs')) this.hiddenLinks.set(link, 'always');
      else this.hiddenLinks.delete(link);
      return;
    }
    const hidden = this.hiddenLinks.get(link);
    const payload = frame.payload as Buffer | undefined;
    if (hidden === undefined && !TOKEN_MARKS.some((mark) => payload?.includes(mark))) return;
    frame.payload = BLANK;
    if (hidden === 'always') return;
    if (performative.more && !performative.aborted) this.hiddenLinks.set(link, 'this message');
    else this.hiddenLinks.delete(link);
  }

  /** A listener runs later, so that whatever it does cannot land in the middle of a read or a write. */
  private emit(size: number, frame: TraceEvent['frame']): void {
    queueMicrotask(() => this.listener({ direction: this.direction, protocol: this.protocol, size, frame }));
  }
}
