import { expect } from 'vitest';
import { amqp10 } from '../../src/codec.js';
import { ScriptedPeer } from './scripted-peer.js';

const { RECEIVER, SENDER } = amqp10;
const WIDE_OPEN = 2 ** 31 - 1;
/** Room enough for any transfer performative that is sent here. */
const TRANSFER_OVERHEAD = 64;

export const dataMessage = (body) => amqp10.encodeSections([{ kind: 'data', value: Buffer.from(body) }]);

/** The peer's numbers are the client's with their lowest bit flipped: never equal, and each taken for another's. */
const ourNumber = (theirs) => theirs ^ 1;

/** The peer's end of a session. It fails the test if the client overruns its window. */
class PeerSession {
  links = new Map();
  nextIncomingId = 0;

  constructor(peer, begin, { firstId = 0, window = WIDE_OPEN, handleMax }) {
    this.peer = peer;
    this.channel = ourNumber(begin.channel);
    this.nextOutgoingId = firstId;
    this.nextDeliveryId = firstId;
    this.windowEnd = window;
    this.send('begin', { remoteChannel: begin.channel, handleMax, ...this.#windows() });
  }

  send(kind, fields = {}, payload?) {
    this.peer.send(this.channel, kind, fields, payload);
  }

  flow(fields = {}) {
    this.send('flow', { nextIncomingId: this.nextIncomingId, ...this.#windows(), ...fields });
  }

  openWindow(frames) {
    this.windowEnd = this.nextIncomingId + frames;
    this.flow();
  }

  #windows() {
    const incomingWindow = Math.max(this.windowEnd - this.nextIncomingId, 0);
    return { nextOutgoingId: this.nextOutgoingId >>> 0, incomingWindow, outgoingWindow: WIDE_OPEN };
  }
}

class PeerLink {
  constructor(session, attach, fields) {
    this.session = session;
    this.attach = attach;
    this.handle = ourNumber(attach.handle);
    session.send('attach', {
      ...attach,
      handle: this.handle,
      role: !attach.role,
      maxMessageSize: undefined,
      ...fields,
    });
  }

  kill = (condition = 'amqp:resource-deleted') => {
    this.session.send('detach', { handle: this.handle, closed: true, error: { kind: 'error', condition } });
  };
}

/** Takes what a publisher sends. */
class PeerReceiver extends PeerLink {
  count = 0;
  limit = 0;
  messages = [];
  #parts;

  constructor(session, attach, { credit = 1000, ...fields }) {
    super(session, attach, { initialDeliveryCount: undefined, ...fields });
    if (credit > 0) this.grant(credit);
  }

  grant = (linkCredit, fields = {}) => {
    this.limit = this.count + linkCredit;
    this.session.flow({ handle: this.handle, deliveryCount: this.count, linkCredit, ...fields });
  };

  /** The oldest whole message, if there is one. */
  receive = () => this.messages.shift();
  settle = (first, last, state, settled = true) =>
    this.session.send('disposition', { role: RECEIVER, first, last, settled, state });
  accept = ({ id }) => this.settle(id, undefined, { kind: 'accepted' });
  refuse = ({ id }) => this.settle(id, undefined, { kind: 'rejected' });

  onTransfer({ deliveryId: id, settled, more, aborted, payload = Buffer.alloc(0) }) {
    if (this.#parts === undefined && ++this.count > this.limit) this.session.peer.breaches.push('sent without credit');
    this.#parts ??= [];
    this.#parts.push(payload);
    if (more && !aborted) return;
    const parts = this.#parts;
    this.#parts = undefined;
    const body = aborted ? undefined : amqp10.decodeSections(Buffer.concat(parts)).at(-1).value;
    this.messages.push({ id, settled, aborted, parts, body });
  }
}

/** Feeds a consumer. It keeps count of its credit, and leaves it to the test whether to heed that. */
class PeerSender extends PeerLink {
  constructor(session, attach, { initialDeliveryCount = 0, ...fields }) {
    super(session, attach, { initialDeliveryCount, ...fields });
    this.count = initialDeliveryCount;
    this.limit = initialDeliveryCount;
  }

  get credit() {
    return (this.limit - this.count) | 0;
  }

  /** Spends credit on a delivery, and returns the fields of its first transfer. */
  begin() {
    this.count = (this.count + 1) >>> 0;
    return { deliveryId: this.session.nextDeliveryId++ >>> 0, deliveryTag: Buffer.from(`${this.count}`) };
  }

  transfer(fields, payload?) {
    this.session.nextOutgoingId++;
    this.session.send('transfer', { handle: this.handle, ...fields }, payload);
  }

  /** Sends one frame at each step, with the ids left out of all but the first. */
  *frames(payload, fields = {}) {
    const room = this.session.peer.frameSize - TRANSFER_OVERHEAD;
    for (let at = 0; at === 0 || at < payload.length; at += room) {
      const first = at === 0 ? { ...this.begin(), ...fields } : {};
      this.transfer({ ...first, more: at + room < payload.length }, payload.subarray(at, at + room));
      yield first.deliveryId;
    }
  }

  deliverPayload = (payload, fields = {}) => [...this.frames(payload, fields)][0];
  deliver = (body, fields = {}) => this.deliverPayload(dataMessage(body), fields);
  flow = (fields = {}) =>
    this.session.flow({ handle: this.handle, deliveryCount: this.count, linkCredit: this.credit, ...fields });
}

export class Peer10 extends ScriptedPeer {
  /** Where the client has gone past our window, our credit or our frame size. */
  breaches = [];
  /** By the client's channel. */
  sessions = new Map();
  #ourFrameSize = Infinity;
  #latestLink;

  constructor() {
    super('1.0');
  }

  /** Transfers go to their link, and not to `frames`. */
  arrived(frame) {
    const session = this.sessions.get(frame.channel);
    const link = session?.links.get(frame.handle);
    if (frame.size > this.#ourFrameSize) this.breaches.push(`sent a frame of ${frame.size} bytes`);
    if (frame.kind === 'flow' && link instanceof PeerSender) link.limit = frame.deliveryCount + frame.linkCredit;
    if (frame.kind !== 'transfer') return super.arrived(frame);
    if (++session.nextIncomingId > session.windowEnd) this.breaches.push('sent past the window');
    link.onTransfer(frame);
  }

  async idle() {
    await super.idle();
    expect(this.breaches).toEqual([]);
  }

  send(channel, kind, fields = {}, payload?) {
    const type = kind.startsWith('sasl') ? 'sasl' : 'amqp';
    this.write(amqp10.encodeFrame({ type, channel, performative: { ...fields, kind }, payload }));
  }

  heartbeat() {
    this.write(amqp10.encodeFrame({ type: 'heartbeat', channel: 0 }));
  }

  /** The handshake, cut at each point where the client waits for us. */
  handshakeSteps(offer = {}) {
    return [
      async () => this.write((await this.expect('protocol-header', { bytes: amqp10.SASL_HEADER })).bytes),
      async () => this.send(0, 'sasl-mechanisms', { saslServerMechanisms: ['PLAIN'] }),
      async () => {
        await this.expect('sasl-init');
        this.send(0, 'sasl-outcome', { code: 0 });
      },
      async () => this.write((await this.expect('protocol-header', { bytes: amqp10.PROTOCOL_HEADER })).bytes),
      async () => {
        this.agreed = await this.expect('open');
        this.frameSize = this.agreed.maxFrameSize;
        this.#ourFrameSize = offer.maxFrameSize ?? Infinity;
        this.send(0, 'open', { containerId: 'peer', ...offer });
      },
    ];
  }

  answer(frame, settings) {
    const session = this.sessions.get(frame.channel);
    if (frame.kind === 'begin') {
      this.sessions.set(frame.channel, new PeerSession(this, frame, settings));
    } else if (frame.kind === 'attach') {
      this.#latestLink = new (frame.role === SENDER ? PeerReceiver : PeerSender)(session, frame, settings);
      session.links.set(frame.handle, this.#latestLink);
    } else if (frame.kind === 'detach') {
      session.send('detach', { handle: ourNumber(frame.handle), closed: frame.closed });
    } else if (frame.kind === 'end') {
      session.send('end');
    } else if (frame.kind === 'close') {
      this.send(0, 'close');
    } else {
      // A link has already taken note of its credit.
      return frame.kind === 'flow';
    }
    return true;
  }

  closeConnection() {
    const error = { kind: 'error', condition: 'amqp:connection:forced', description: 'going down' };
    this.send(0, 'close', { error });
  }

  closeSession({ channel }) {
    const error = { kind: 'error', condition: 'amqp:unauthorized-access', description: 'no more' };
    this.sessions.get(channel).send('end', { error });
  }

  /** A publisher, with the peer's side of it. `settings` are `credit` and fields of our attach. */
  async publisher(session, options = {}, settings = {}) {
    const publisher = await this.oblige(session.publisher({ queue: 'q' }, options), settings);
    return Object.assign(this.#latestLink, { publisher });
  }

  /** A consumer, with the peer's side of it. `settings` are fields of our attach. */
  async consumer(session, options = {}, handler?, settings = {}) {
    const opened = await this.consume(session, options, handler, settings);
    return Object.assign(this.#latestLink, opened);
  }
}
