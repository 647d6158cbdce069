/**
 * A returned message carries no sequence number, so it is matched to its send by a hash of its route, its properties,
 * its size and the start of its body. Both sides hash the frames where they lie.
 */
import { PAYLOAD_OFFSET } from '../../codec/amqp091/frames.js';
import { PROPERTIES_OFFSET } from '../../codec/amqp091/unrolled.js';

/** For a send or a return that could be mistaken for any other. */
export const UNMATCHABLE = 0;

const BODY_SAMPLE = 64;

function mix(view: DataView, start: number, end: number, seed: number): number {
  let hash = seed;
  let at = start;
  for (; at + 4 <= end; at += 4)
    hash = (((hash << 13) | (hash >>> 19)) + Math.imul(view.getInt32(at, true), 0x9e3779b1)) | 0;
  for (; at < end; at++) hash = Math.imul(hash ^ view.getUint8(at), 0x01000193);
  return hash;
}

/** Of the exchange and the routing key, two short strings that start at `start`. */
export function routeHash(view: DataView, start: number): number {
  const keyAt = start + 1 + view.getUint8(start);
  return mix(view, start, keyAt + 1 + view.getUint8(keyAt), 0);
}

export function headerHash(view: DataView, frameStart: number, seed: number): number {
  const payloadEnd = frameStart + PAYLOAD_OFFSET + view.getUint32(frameStart + 3);
  return mix(view, frameStart + PROPERTIES_OFFSET, payloadEnd, seed);
}

export function bodyHash(view: DataView, start: number, size: number, seed: number): number {
  return mix(view, start, start + Math.min(size, BODY_SAMPLE), Math.imul(seed ^ size, 0x85ebca6b));
}
