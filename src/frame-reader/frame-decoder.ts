import { type Frame as Frame10, readFrame as readFrame10 } from '../codec/amqp10/frames.js';
import { type Frame as Frame091, readFrame as readFrame091 } from '../codec/amqp091/frames.js';
import { ByteReader } from '../codec/byte-reader.js';
import { framings, MAX_FRAME_SIZE } from '../codec/framing.js';
import type { Protocol } from '../codec/message.js';
import { FrameReader } from './frame-reader.js';

export type DecodedFrame<P extends Protocol = Protocol> =
  (P extends '1.0' ? Frame10 : Frame091) | { type: 'protocol-header'; bytes: Buffer };

export const frameReaders = { '0-9-1': readFrame091, '1.0': readFrame10 };

/** Turns one direction of a conversation, in chunks of any size, into decoded frames. */
export class FrameDecoder<P extends Protocol = Protocol> {
  private readonly reader: FrameReader;
  private frames: DecodedFrame<P>[] = [];

  constructor(protocol: P, maxFrameSize = 16 * 1024 * 1024) {
    const read = frameReaders[protocol];
    this.reader = new FrameReader(framings[protocol], Math.min(maxFrameSize, MAX_FRAME_SIZE), {
      frame: (slab, start, end) => this.frames.push(read(new ByteReader(slab, start, end)) as DecodedFrame<P>),
      protocolHeader: (bytes) => this.frames.push({ type: 'protocol-header', bytes }),
    });
  }

  /** Returns the frames that this chunk completes. */
  push(chunk: Uint8Array): DecodedFrame<P>[] {
    this.frames = [];
    this.reader.push(chunk);
    return this.frames;
  }
}
