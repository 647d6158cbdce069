import { BODY_FRAME, HEADER_FRAME, METHOD_FRAME, PAYLOAD_OFFSET } from '../../codec/amqp091/frames.js';
import { BODY_SIZE_OFFSET, getCount, SMALLEST_HEADER } from '../../codec/amqp091/unrolled.js';
import { Slab } from '../../codec/slab.js';
import { codecError, protocolViolation } from '../../support/errors.js';
import { Assembly } from '../assembly.js';
import type { Input } from '../carrier.js';

export interface ContentSink {
  /** The method and the header are in `content` until this returns. */
  content(content: Content, bodySlab: Slab, bodyStart: number, bodyEnd: number): void;
  /** In place of `content`. The body was passed over and took no memory. */
  oversized(content: Content): void;
}

const NO_SLAB = new Slab(new Uint8Array(0));

/** Gathers a method, a content header and body frames into a message. One for each channel, used again and again. */
export class Content {
  /** The type of frame that must come next. */
  expected = METHOD_FRAME;
  methodSlab = NO_SLAB;
  methodStart = 0;
  headerSlab = NO_SLAB;
  headerStart = 0;
  bodySize = 0;
  private missing = 0;
  private assembly: Assembly | undefined = undefined;
  private readonly sink: ContentSink;
  private readonly maxSize: number;
  private readonly input: Input | undefined;

  constructor(sink: ContentSink, maxSize: number, input?: Input) {
    this.input = input;
    this.sink = sink;
    this.maxSize = maxSize;
  }

  /** Call with the frame of a method that carries content. */
  begin(slab: Slab, start: number): void {
    // The slab is mostly the same as before, and comparing is cheaper than V8's write barrier.
    if (this.methodSlab !== slab) this.methodSlab = slab;
    this.methodStart = start;
    this.expected = HEADER_FRAME;
  }

  header(slab: Slab, start: number, end: number): void {
    if (end - start < SMALLEST_HEADER) throw codecError('a content header is cut short');
    if (this.headerSlab !== slab) this.headerSlab = slab;
    this.headerStart = start;
    this.bodySize = getCount(slab.view, start + BODY_SIZE_OFFSET);
    this.missing = this.bodySize;
    this.expected = BODY_FRAME;
    if (this.bodySize > this.maxSize) this.sink.oversized(this);
    else if (this.bodySize === 0) this.finish(slab, end, end);
  }

  body(slab: Slab, frameStart: number, frameEnd: number): void {
    const start = frameStart + PAYLOAD_OFFSET;
    const end = frameEnd - 1;
    this.missing -= end - start;
    if (this.missing < 0) throw protocolViolation('a body is longer than its header said');
    if (this.bodySize > this.maxSize) {
      if (this.missing === 0) this.expected = METHOD_FRAME;
    } else if (end - start === this.bodySize) {
      this.finish(slab, start, end);
    } else {
      this.gather(slab, start, end);
    }
  }

  /** Lets go of the last message's slabs, which an idle channel would otherwise pin. */
  release(): void {
    if (this.expected !== METHOD_FRAME) return;
    this.methodSlab = NO_SLAB;
    this.headerSlab = NO_SLAB;
  }

  private gather(slab: Slab, start: number, end: number): void {
    this.assembly ??= new Assembly(this.bodySize);
    this.assembly.add(slab, start, end);
    if (this.assembly.isCopying) this.input?.discard(slab, start - PAYLOAD_OFFSET, end + 1);
    if (this.missing > 0) return;
    this.finish(this.assembly.join(), 0, this.bodySize);
  }

  private finish(slab: Slab, start: number, end: number): void {
    this.expected = METHOD_FRAME;
    this.assembly = undefined;
    this.sink.content(this, slab, start, end);
  }
}
