// Finds the frames in a socket's chunks without assembling them.

/** The most of a frame that is looked at. The rest of a longer one is only counted. */
const HEAD = 2048;

/** Enough to hold the size of a frame, in either protocol. */
const SHORTEST = 8;

/**
 * Returns what to call with each chunk. When the whole of a frame has arrived, `onFrame` gets a buffer that holds
 * at least its head, where it starts, and its size. A protocol header counts as a frame.
 */
export function splitFrames(sizeAt, onFrame) {
  let head;
  let size = 0;
  let toSkip = 0;
  return (fresh) => {
    let chunk = fresh;
    let at = 0;
    if (toSkip > 0) {
      at = toSkip;
      toSkip = Math.max(0, toSkip - chunk.length);
      if (toSkip > 0) return;
      onFrame(head, 0, size);
    } else if (head) chunk = Buffer.concat([head, chunk]);

    while (chunk.length - at >= SHORTEST) {
      size = isProtocolHeader(chunk, at) ? SHORTEST : sizeAt(chunk, at);
      const have = chunk.length - at;
      if (have < size) {
        if (have >= HEAD) toSkip = size - have;
        break;
      }
      onFrame(chunk, at, size);
      at += size;
    }
    head = at < chunk.length ? chunk.subarray(at) : undefined;
  };
}

/** No frame of either protocol starts with the A of "AMQP": it would be of type 65, or a gigabyte long. */
export const isProtocolHeader = (bytes, at) => bytes[at] === 0x41;

/** Stands in a ready-made frame for a number that is filled in later, and forces the widest encoding. */
export const BLANK = 0x7e7d7c7b;
const BLANK_BYTES = Buffer.from(BLANK.toString(16), 'hex');

export function blanksIn(frame) {
  const offsets = [];
  for (let at = frame.indexOf(BLANK_BYTES); at >= 0; at = frame.indexOf(BLANK_BYTES, at + 4)) offsets.push(at);
  return offsets;
}

/** `writeUInt32BE` without its checks. */
export function stamp(bytes, at, value) {
  bytes[at] = value >>> 24;
  bytes[at + 1] = value >>> 16;
  bytes[at + 2] = value >>> 8;
  bytes[at + 3] = value;
}

/** A copy of `frame` for each number from `first` to `last`: every second one rising, then the others falling. */
export function shuffled(frame, first, last) {
  const count = last - first + 1;
  const copies = Buffer.allocUnsafe(count * frame.length).fill(frame);
  const [blank] = blanksIn(frame);
  for (let i = 0; i < count; i++) {
    const place = i % 2 ? i >> 1 : count - 1 - (i >> 1);
    stamp(copies, place * frame.length + blank, first + i);
  }
  return copies;
}

/** The deliveries of one channel or session, numbered from `first`. Each may be settled once. */
export class Deliveries {
  #settledEarly = new Set();

  constructor(first) {
    this.next = first;
    this.oldest = first;
  }

  /** Returns how many were settled. With `again`, the range may hold some that already were. */
  settle(first, last, again = false) {
    const early = this.#settledEarly;
    if (last >= this.next) throw new Error(`delivery ${last} was settled before it was sent`);
    if (first === this.oldest && last >= first && early.size === 0) {
      this.oldest = last + 1;
      return last - first + 1;
    }
    let count = 0;
    for (let id = first; id <= last; id++) {
      if (id >= this.oldest && !early.has(id)) {
        early.add(id);
        count++;
      } else if (!again) throw new Error(`delivery ${id} was settled twice`);
    }
    while (early.delete(this.oldest)) this.oldest++;
    return count;
  }
}
