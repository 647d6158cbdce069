/** A 0-9-1 connection: its handshake and channel 0. Every other frame goes to the `Channel` of its number. */
import type { Socket } from 'node:net';
import { FRAME_END, HEARTBEAT_FRAME, METHOD_FRAME, MIN_FRAME_SIZE } from '../../codec/amqp091/frames.js';
import type { Method, MethodInput, MethodKind } from '../../codec/amqp091/methods.js';
import { Slab } from '../../codec/slab.js';
import { isTable, type Table } from '../../codec/values.js';
import { sendMethod } from '../../session/amqp091/calls.js';
import { decodeMethod } from '../../session/amqp091/inbound.js';
import { AmqpError, asAmqpError, codecError, protocolViolation } from '../../support/errors.js';
import { CHANNEL_MAX, Connection, FRAME_SIZE, HEARTBEAT_SECONDS, SERVER_PROPERTIES } from '../connection.js';
import { notImplemented, refuse } from '../refusals.js';
import type { BrokerState } from '../state.js';
import { MECHANISMS } from '../users.js';
import { Channel, closeArguments } from './channel.js';

const capabilities = {
  authentication_failure_close: true,
  'basic.nack': true,
  'connection.blocked': true,
  consumer_cancel_notify: true,
  consumer_priorities: true,
  direct_reply_to: true,
  exchange_exchange_bindings: true,
  per_consumer_qos: true,
  publisher_confirms: true,
};

function channelError(text: string): AmqpError {
  return new AmqpError('PROTOCOL_VIOLATION', 'connection', text, { brokerCode: 504 });
}

export class Connection091 extends Connection {
  /** What the client said that it understands. */
  capabilities: Table = {};
  /** The class and method ids of the method at hand, which a close names as its cause. */
  methodCode = 0;
  private readonly channels: (Channel | undefined)[] = [];
  private expected: MethodKind | 'header' | undefined = 'header';
  private channelMax = CHANNEL_MAX;
  private heartbeat = 0;
  /** During an alarm: copies of the frames that had been read from the socket before it was paused. */
  private unhandled: Slab[] | undefined = undefined;

  constructor(broker: BrokerState, stream: Socket) {
    super('0-9-1', broker, stream);
  }

  protocolHeader(): void {
    if (this.expected !== 'header') throw protocolViolation('it sent a protocol header in mid-conversation');
    this.expected = 'connection.start-ok';
    this.send({
      kind: 'connection.start',
      versionMajor: 0,
      versionMinor: 9,
      serverProperties: { ...SERVER_PROPERTIES, capabilities },
      mechanisms: MECHANISMS.join(' '),
      locales: 'en_US',
    });
  }

  frame(slab: Slab, start: number, end: number): void {
    if (this.unhandled !== undefined) {
      this.unhandled.push(new Slab(new Uint8Array(slab.slice(start, end))));
      return;
    }
    const { view } = slab;
    if (view.getUint8(end - 1) !== FRAME_END) throw codecError('a frame does not end in 0xCE');
    const type = view.getUint8(start);
    const number = view.getUint16(start + 1);
    const channel = this.channels[number];
    if (channel !== undefined) channel.frame(type, slab, start, end);
    else if (type === METHOD_FRAME) this.method(number, decodeMethod(slab, start));
    else if (type !== HEARTBEAT_FRAME || number !== 0) {
      throw protocolViolation(`a frame of type ${type} came on channel ${number}, which has no use for it`);
    }
  }

  /** As on RabbitMQ, a connection is blocked only once it publishes. */
  alarmRaised(): void {}

  /** Handles nothing more, not even the message that is on its way, until the alarm is cleared. */
  blockForAlarm(): void {
    this.unhandled = [];
    this.setPaused(true);
    this.block();
  }

  override unblock(): void {
    const frames = this.unhandled ?? [];
    this.unhandled = undefined;
    super.unblock();
    try {
      for (const slab of frames) if (!this.isOver) this.frame(slab, 0, slab.bytes.length);
    } catch (error) {
      this.faulted(asAmqpError(error, 'PROTOCOL_VIOLATION', 'connection'));
    }
  }

  drained(): void {
    for (const channel of this.channels) channel?.deliveries.scheduleDispatch();
  }

  release(channel: number): void {
    this.channels[channel] = undefined;
  }

  protected blockedChanged(): void {
    const reason = this.blocked;
    if (this.capabilities['connection.blocked'] === true) {
      this.send(reason === undefined ? { kind: 'connection.unblocked' } : { kind: 'connection.blocked', reason });
    }
    for (const channel of this.channels) channel?.publishes.flush();
  }

  protected sendClose(error: AmqpError): void {
    this.confirmAll();
    this.send({ kind: 'connection.close', ...closeArguments(error, this.methodCode) });
  }

  protected abandonSessions(): void {
    for (const channel of this.channels.splice(0)) channel?.abandon();
  }

  private method(number: number, method: Method): void {
    if (number === 0 && method.kind === 'connection.close') {
      this.confirmAll();
      this.send({ kind: 'connection.close-ok' });
      this.end(true);
    } else if (this.expected !== undefined) {
      if (number !== 0 || method.kind !== this.expected) throw protocolViolation(`${this.expected} was due`);
      this.handshake(method);
    } else if (number !== 0) {
      this.openChannel(number, method);
    } else if (method.kind === 'connection.update-secret') {
      this.send({ kind: 'connection.update-secret-ok' });
    } else {
      throw protocolViolation(`it sent ${method.kind} on channel 0`);
    }
  }

  private handshake(method: Method): void {
    if (method.kind === 'connection.start-ok') {
      if (!MECHANISMS.includes(method.mechanism)) throw notImplemented(`the mechanism ${method.mechanism}`);
      if (isTable(method.clientProperties.capabilities)) this.capabilities = method.clientProperties.capabilities;
      if (!this.logIn(method.mechanism, Buffer.from(method.response))) {
        this.refuseLogin(method.mechanism);
        return;
      }
      this.expected = 'connection.tune-ok';
      this.send({
        kind: 'connection.tune',
        channelMax: CHANNEL_MAX,
        frameMax: FRAME_SIZE,
        heartbeat: HEARTBEAT_SECONDS,
      });
    } else if (method.kind === 'connection.tune-ok') {
      this.frameSize = method.frameMax || FRAME_SIZE;
      this.channelMax = method.channelMax || CHANNEL_MAX;
      this.heartbeat = method.heartbeat;
      if (this.frameSize < MIN_FRAME_SIZE || this.frameSize > FRAME_SIZE || this.channelMax > CHANNEL_MAX) {
        this.frameSize = FRAME_SIZE;
        const limits = `frame_max must be from ${MIN_FRAME_SIZE} to ${FRAME_SIZE}, and channel_max at most ${CHANNEL_MAX}`;
        throw refuse('NOT_ALLOWED', limits);
      }
      this.socket.reader.maxFrameSize = this.frameSize;
      this.expected = 'connection.open';
    } else if (method.kind === 'connection.open') {
      this.opened(method.virtualHost, this.heartbeat * 500, this.heartbeat * 2000);
      this.expected = undefined;
      this.send({ kind: 'connection.open-ok' });
    }
  }

  /** Only a client that asked to be told is told. */
  private refuseLogin(mechanism: string): void {
    if (this.capabilities.authentication_failure_close !== true) this.end(false);
    else this.faulted(refuse('ACCESS_REFUSED', `Login was refused using authentication mechanism ${mechanism}`));
  }

  private openChannel(number: number, { kind }: Method): void {
    // The answer to a close of ours that crossed the client's.
    if (kind === 'channel.close-ok') return;
    if (kind !== 'channel.open') throw channelError(`expected 'channel.open', not '${kind}'`);
    if (number > this.channelMax)
      throw refuse('NOT_ALLOWED', `channel ${number} is over the limit of ${this.channelMax}`);
    this.channels[number] = new Channel(this, number);
    sendMethod(this, number, { kind: 'channel.open-ok' });
  }

  private confirmAll(): void {
    for (const channel of this.channels) channel?.publishes.confirm();
  }

  private send(method: MethodInput): void {
    sendMethod(this, 0, method);
  }
}
