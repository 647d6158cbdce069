/**
 * The far end of a connection, in memory, for tests that read "expect this, answer that".
 * Nothing waits on a clock: a frame that has not come after a number of turns of the event loop is not coming.
 */
import { Duplex } from 'node:stream';
import { setImmediate as turn } from 'node:timers/promises';
import { expect, onTestFinished, vi } from 'vitest';
import { ByteReader } from '../../src/codec/byte-reader.js';
import { framings } from '../../src/codec/framing.js';
import { frameReaders } from '../../src/frame-reader/frame-decoder.js';
import { FrameReader } from '../../src/frame-reader/frame-reader.js';
import { connect } from '../../src/index.js';

const QUIET_TURNS = 4;

/** Timers stand still until `vi.advanceTimersByTimeAsync` moves them. */
export function useVirtualClock() {
  vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout', 'setInterval', 'clearInterval', 'Date'] });
  onTestFinished(() => void vi.useRealTimers());
}

/** A promise's state, to look at without waiting: `pending`, `resolved`, or its error's code. */
export function watch(promise) {
  const watched = { state: 'pending', value: undefined };
  promise.then(
    (value) => Object.assign(watched, { state: 'resolved', value }),
    (error) => Object.assign(watched, { state: error.code, value: error }),
  );
  return watched;
}

/** One object for each frame, whose `kind` is its method, its performative or else its type. */
function flatten({ type, method, performative, ...rest }) {
  return { kind: type, ...rest, ...method, ...performative };
}

export class ScriptedPeer {
  /** What the client has sent and the test has not yet taken. */
  frames = [];
  /** What the client has told `onError`. */
  errors = [];
  connection;
  #activity = 0;
  #isReading = true;
  #unread;

  constructor(protocol) {
    this.protocol = protocol;
    const reader = new FrameReader(framings[protocol], 2 ** 24, {
      protocolHeader: (bytes) => this.arrived({ kind: 'protocol-header', bytes }),
      frame: (slab, start, end) =>
        this.arrived({ ...flatten(frameReaders[protocol](new ByteReader(slab, start, end))), size: end - start }),
    });
    this.stream = new Duplex({
      read() {},
      write: (chunk, _encoding, done) => {
        this.#unread = () => {
          this.#unread = undefined;
          this.#activity++;
          reader.push(chunk);
          done();
        };
        if (this.#isReading) this.#unread();
      },
    });
  }

  /** A peer with a client connected to it. `offer` changes what the peer says in the handshake. */
  static async connected(options = {}, offer = {}) {
    const peer = new this();
    [peer.connection] = await Promise.all([peer.dial(options), peer.handshake(offer)]);
    return peer;
  }

  /** Starts a client towards this peer. Its socket is cut when the test ends. */
  dial(options = {}) {
    const connecting = connect('amqp://user:secret@peer.test', {
      protocol: this.protocol,
      recovery: false,
      stream: () => this.stream,
      onError: (error) => this.errors.push(error),
      ...options,
    });
    onTestFinished(() => {
      this.stream.destroy();
      // It would go on dialling the dead stream.
      if (options.recovery)
        connecting.then((connection) => connection.close({ signal: AbortSignal.abort() })).catch(() => {});
    });
    return connecting;
  }

  async handshake(offer = {}) {
    for (const step of this.handshakeSteps(offer)) await step();
  }

  get isHungUpOn() {
    return this.stream.destroyed || this.stream.writableEnded;
  }

  arrived(frame) {
    this.frames.push(frame);
  }

  write(bytes) {
    this.#activity++;
    this.stream.push(bytes);
  }

  hangUp() {
    this.stream.push(null);
  }

  stopReading() {
    this.#isReading = false;
  }

  startReading() {
    this.#isReading = true;
    this.#unread?.();
  }

  /** Lets the client do all that it is going to. */
  async idle() {
    for (let quiet = 0; quiet < QUIET_TURNS; quiet++) {
      const before = this.#activity;
      await turn();
      if (this.#activity !== before) quiet = -1;
    }
  }

  /** All that the client has sent, once it is idle. */
  async take() {
    await this.idle();
    return this.frames.splice(0);
  }

  /** The client's next frame must be of this kind, and have these fields. */
  async expect(kind, fields = {}) {
    if (this.frames.length === 0) await this.idle();
    const frame = this.frames.shift();
    expect(frame).toMatchObject({ kind, ...fields });
    return frame;
  }

  async expectNothing() {
    expect(await this.take()).toEqual([]);
  }

  /** Gives the usual answer to each request until `call` is over. Other frames are left for the test. */
  async oblige(call, settings = {}) {
    const watched = watch(call);
    for (await this.idle(); ; await this.idle()) {
      const { length } = this.frames;
      this.frames = this.frames.filter((frame) => !this.answer(frame, settings));
      if (this.frames.length === length) break;
    }
    expect(watched.state, 'the call is over once every request has had its answer').not.toBe('pending');
    return call;
  }

  /** Without a handler, deliveries gather in `deliveries`, unsettled. */
  async consume(session, options, handler, settings = {}) {
    const deliveries = [];
    const gather = (delivery) => void deliveries.push(delivery);
    const opening = session.consume({ queue: 'q' }, handler ?? gather, {
      settle: handler ? 'auto' : 'manual',
      ...options,
    });
    return { consumer: await this.oblige(opening, settings), deliveries };
  }

  session(settings = {}) {
    return this.oblige(this.connection.openSession(), settings);
  }
}
