// Stands in for the kernel. The client dials with `net.connect` and reads through `onread`, as it does over TCP, but
// the seed decides where each read ends, so a conversation is quick and replays exactly.
import { EventEmitter } from 'node:events';
import net from 'node:net';

export class MemorySocket extends EventEmitter {
  writableLength = 0;
  destroyed = false;
  /** Whether the client may still read. */
  isOpen = true;
  #onread;
  #space;

  /** Runs `dial`, and gives this socket to its `net.connect`. */
  async serve(dial) {
    const { connect } = net;
    net.connect = ({ onread }) => {
      this.#onread = onread;
      this.#space = onread.buffer();
      process.nextTick(() => this.emit('connect'));
      return this;
    };
    try {
      return await dial();
    } finally {
      net.connect = connect;
    }
  }

  /** As Node does it: each read fills at most the space last given, and the next is asked for whatever happened. */
  receive(bytes, longestRead) {
    for (let at = 0; at < bytes.length && !this.destroyed; ) {
      if (this.#space.length === 0) throw new Error('the client gave no space to read into');
      const count = bytes.copy(this.#space, 0, at, at + Math.min(longestRead(), bytes.length));
      at += count;
      this.#onread.callback(count);
      this.#space = this.#onread.buffer();
    }
  }

  setNoDelay() {
    return this;
  }

  write(_chunk, written) {
    process.nextTick(written);
  }

  end() {
    this.isOpen = false;
  }

  destroy() {
    this.isOpen = false;
    this.destroyed = true;
    process.nextTick(() => this.emit('close'));
  }
}
