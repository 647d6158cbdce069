// Floods consumers with frames that were encoded once.
import { blanksIn, stamp } from './wire.js';

const WRITE_BYTES = 256 << 10;

/** Whole deliveries laid end to end. Only their numbers, and what names their consumer, are ever rewritten. */
export class Reel {
  position = 0;

  /** `framesOf` encodes a message as a delivery, with blanks in its first frame where its number goes. */
  constructor(messages, framesOf) {
    const cycle = messages.map(framesOf);
    const cycleBytes = cycle.flat().reduce((sum, frame) => sum + frame.length, 0);
    const deliveries = Array.from({ length: Math.ceil(WRITE_BYTES / cycleBytes) }, () => cycle).flat();
    this.bytes = Buffer.concat(deliveries.flat());
    let end = 0;
    this.slots = deliveries.map((frames) => {
      const frameStarts = frames.map(({ length }) => {
        end += length;
        return end - length;
      });
      const [start] = frameStarts;
      // The body of a 1.0 delivery shares its frame, but holds no blanks.
      const blanks = blanksIn(frames[0].subarray(0, 64)).map((offset) => start + offset);
      return { start, end, frameStarts, blanks, consumer: undefined };
    });
  }
}

/**
 * Serves one connection's consumers in turn. A consumer has a `reel`, its `deliveries`, `take(slot)`, which spends
 * prefetch or credit if there is any, and `address(bytes, slot)`, which writes its own names into a delivery.
 */
export class Flood {
  #ready = new Set();
  #writing = false;

  constructor(socket, counts) {
    this.socket = socket;
    this.counts = counts;
  }

  wake(consumer) {
    this.#ready.add(consumer);
  }

  stop() {
    this.#ready.clear();
  }

  /** One write at a time, because the reel cannot be stamped again until the kernel has taken it. */
  pump() {
    while (!this.#writing && this.#ready.size > 0) {
      const [{ reel }] = this.#ready;
      const bytes = this.#fill(reel);
      if (bytes.length === 0) continue;
      this.#writing = true;
      this.socket.write(bytes, this.#written);
    }
  }

  #written = (error) => {
    this.#writing = false;
    if (!error) this.pump();
  };

  #fill(reel) {
    const { bytes, slots } = reel;
    const { start } = slots[reel.position];
    let end = start;
    const isFull = () => end - start >= WRITE_BYTES || end === bytes.length;
    for (const consumer of this.#ready) {
      if (consumer.reel !== reel || isFull()) break;
      this.#ready.delete(consumer);
      while (!isFull() && consumer.take(slots[reel.position])) {
        const slot = slots[reel.position++];
        if (slot.consumer !== consumer) consumer.address(bytes, slot);
        slot.consumer = consumer;
        const id = consumer.deliveries.next++;
        for (const blank of slot.blanks) stamp(bytes, blank, id);
        end = slot.end;
        this.counts.delivered++;
      }
      if (isFull()) this.#ready.add(consumer);
    }
    reel.position %= slots.length;
    return bytes.subarray(start, end);
  }
}
