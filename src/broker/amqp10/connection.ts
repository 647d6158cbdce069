/** A 1.0 connection: SASL, open and close. Every other frame goes to the `Session` of its channel. */
import type { Socket } from 'node:net';
import { readComposite } from '../../codec/amqp10/composite.js';
import { type Composite, kinds, type Performative, type SaslPerformative } from '../../codec/amqp10/definitions.js';
import {
  AMQP_FRAME,
  bodyOffset,
  encodeFrame,
  MIN_FRAME_SIZE,
  PROTOCOL_HEADER,
  readFrame,
  SASL_HEADER,
} from '../../codec/amqp10/frames.js';
import { ByteReader } from '../../codec/byte-reader.js';
import type { Slab } from '../../codec/slab.js';
import { sendPerformative } from '../../session/amqp10/session-endpoint.js';
import { type AmqpError, closedError, protocolViolation } from '../../support/errors.js';
import { CHANNEL_MAX, Connection, FRAME_SIZE, HEARTBEAT_SECONDS, SERVER_PROPERTIES } from '../connection.js';
import { refuse } from '../refusals.js';
import type { BrokerState } from '../state.js';
import { MECHANISMS } from '../users.js';
import { uniqueName } from '../virtual-host.js';
import { errorFor } from './addresses.js';
import { Session } from './session.js';

const SASL_OK = 0;
const SASL_REFUSED = 1;

export class Connection10 extends Connection {
  /** Each session answers on the channel number that the client chose for it. */
  private readonly sessions: (Session | undefined)[] = [];
  private expected: 'header' | 'sasl-init' | 'amqp-header' | 'open' | undefined = 'header';
  private hasSentOpen = false;

  constructor(broker: BrokerState, stream: Socket) {
    super('1.0', broker, stream);
  }

  protocolHeader(header: Buffer): void {
    if (this.expected === 'header' && header.equals(SASL_HEADER)) {
      this.socket.sendRaw(SASL_HEADER);
      this.sendSasl({ kind: 'sasl-mechanisms', saslServerMechanisms: MECHANISMS });
      this.expected = 'sasl-init';
    } else if (header.equals(PROTOCOL_HEADER) && this.expected === 'header' && !this.broker.users.acceptsAnyone) {
      // The answer to a client that skips a required SASL layer.
      this.socket.sendRaw(SASL_HEADER);
      this.end(true);
    } else if ((this.expected === 'header' || this.expected === 'amqp-header') && header.equals(PROTOCOL_HEADER)) {
      this.socket.sendRaw(PROTOCOL_HEADER);
      this.expected = 'open';
    } else {
      throw protocolViolation('it sent a protocol header out of turn');
    }
  }

  frame(slab: Slab, start: number, end: number): void {
    if (this.expected !== undefined) {
      this.handshake(new ByteReader(slab, start, end));
      return;
    }
    const { view } = slab;
    const body = bodyOffset(view, start, end);
    if (view.getUint8(start + 5) !== AMQP_FRAME) throw protocolViolation('it sent a frame that is not an AMQP frame');
    if (body === end) return;
    const channel = view.getUint16(start + 6);
    const session = this.sessions[channel];
    if (session !== undefined) session.endpoint.frame(slab, body, end);
    else this.performative(readComposite(new ByteReader(slab, body, end), kinds.performative), channel);
  }

  /** `freeChannel` is the channel that it came on, if no session has that one. */
  performative(performative: Performative, freeChannel?: number): void {
    if (performative.kind === 'close') {
      this.sendClose(undefined);
      this.end(true);
    } else if (performative.kind !== 'begin' || freeChannel === undefined) {
      throw protocolViolation(`it sent ${performative.kind} where no session awaits one`);
    } else if (freeChannel > CHANNEL_MAX) {
      throw refuse('LIMIT_EXCEEDED', `channel ${freeChannel} is over the limit of ${CHANNEL_MAX}`);
    } else {
      this.sessions[freeChannel] = new Session(this, freeChannel, performative);
    }
  }

  alarmRaised(): void {
    this.block();
  }

  drained(): void {
    for (const session of this.sessions) session?.endpoint.resume();
  }

  release(channel: number): void {
    this.sessions[channel] = undefined;
  }

  protected blockedChanged(): void {
    for (const session of this.sessions) for (const link of session?.publishers ?? []) link.blockedChanged();
  }

  /** Before the AMQP header there is no way to say why; after it, a close must follow an open. */
  protected sendClose(error: AmqpError | undefined): void {
    if (this.expected !== undefined && this.expected !== 'open') return;
    this.socket.outbox.flush();
    if (!this.hasSentOpen) this.sendOpen({ 'amqp:connection-establishment-failed': true });
    sendPerformative(this, 0, { kind: 'close', error: error && errorFor(error) });
  }

  protected abandonSessions(): void {
    for (const session of this.sessions) session?.endpoint.abandon(closedError('connection'));
  }

  private handshake(reader: ByteReader): void {
    const frame = readFrame(reader);
    if (frame.type === 'heartbeat') return;
    const { performative } = frame;
    if (performative.kind !== this.expected) throw protocolViolation(`${this.expected} was due`);
    if (performative.kind === 'open') {
      this.open(performative);
    } else if (
      MECHANISMS.includes(performative.mechanism) &&
      this.logIn(performative.mechanism, performative.initialResponse ?? Buffer.alloc(0))
    ) {
      this.sendSasl({ kind: 'sasl-outcome', code: SASL_OK });
      this.expected = 'amqp-header';
    } else {
      this.sendSasl({ kind: 'sasl-outcome', code: SASL_REFUSED });
      this.end(true);
    }
  }

  private open({ hostname, maxFrameSize = FRAME_SIZE, idleTimeOut = 0 }: Composite<'open'>): void {
    if (maxFrameSize < MIN_FRAME_SIZE) throw protocolViolation(`it takes frames of only ${maxFrameSize} bytes`);
    this.frameSize = Math.min(maxFrameSize, FRAME_SIZE);
    const virtualHost = hostname?.startsWith('vhost:') ? hostname.slice('vhost:'.length) : '/';
    this.opened(virtualHost, idleTimeOut / 2, HEARTBEAT_SECONDS * 2000);
    this.sendOpen({});
    if (this.broker.memory.isAlarmRaised) this.block();
    this.expected = undefined;
  }

  private sendOpen(properties: Record<string, boolean>): void {
    this.hasSentOpen = true;
    sendPerformative(this, 0, {
      kind: 'open',
      containerId: uniqueName('amqpwire'),
      maxFrameSize: FRAME_SIZE,
      channelMax: CHANNEL_MAX,
      idleTimeOut: HEARTBEAT_SECONDS * 1000,
      offeredCapabilities: ['ANONYMOUS-RELAY', 'LINK_PAIR_V1_0'],
      properties: { ...SERVER_PROPERTIES, ...properties },
    });
  }

  private sendSasl(performative: SaslPerformative): void {
    this.socket.sendRaw(encodeFrame({ type: 'sasl', channel: 0, performative }));
  }
}
