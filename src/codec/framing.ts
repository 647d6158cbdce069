import { AmqpError, codecError } from '../support/errors.js';
import type { Protocol } from './message.js';

/** Both protocols' frames, and their protocol headers, are at least this long. */
export const SMALLEST_FRAME = 8;

/** All that differs in how the protocols delimit frames: where the size is, and what it leaves out. */
export interface Framing {
  sizeOffset: number;
  overhead: number;
}

export const framings: Record<Protocol, Framing> = {
  '0-9-1': { sizeOffset: 3, overhead: 8 },
  '1.0': { sizeOffset: 0, overhead: 0 },
};

/** No limit on frames is above this, and so "AMQP" read as a size is never taken for a frame. */
export const MAX_FRAME_SIZE = 2 ** 30;

/** What `measureFrame` returns for a protocol header. */
export const HEADER = 0;

/** The size of the frame at `start`, of which `SMALLEST_FRAME` bytes must be there. */
export function measureFrame(view: DataView, start: number, framing: Framing, limit: number): number {
  const size = view.getUint32(start + framing.sizeOffset) + framing.overhead;
  if (size <= limit && size >= SMALLEST_FRAME) return size | 0;
  if (view.getUint32(start) === 0x414d5150) return HEADER;
  if (size < SMALLEST_FRAME) throw codecError(`a frame cannot be as short as ${size} bytes`);
  throw new AmqpError('LIMIT_EXCEEDED', 'connection', `a frame of ${size} bytes is over the limit of ${limit}`);
}
