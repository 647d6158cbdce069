import {
  FRAME_END,
  HEARTBEAT_FRAME,
  METHOD_FRAME,
  MIN_FRAME_SIZE,
  PROTOCOL_HEADER,
} from '../../codec/amqp091/frames.js';
import type { Method, MethodInput } from '../../codec/amqp091/methods.js';
import type { Slab } from '../../codec/slab.js';
import { Calls, sendMethod } from '../../session/amqp091/calls.js';
import { Channel } from '../../session/amqp091/channel.js';
import { closeError } from '../../session/amqp091/errors.js';
import { decodeMethod } from '../../session/amqp091/inbound.js';
import type { Lost } from '../../session/links.js';
import { AmqpError, closedError, codecError, protocolViolation } from '../../support/errors.js';
import type { Settings } from '../options.js';
import { type Credentials, Login } from '../sasl.js';
import { CLIENT_PROPERTIES, protocolMismatch, WireConnection, type WireEvents } from '../wire-connection.js';
import { ClosedChannels } from './closed-channels.js';

/** RabbitMQ sends a content header whole, even one larger than the frame size that was agreed. */
const LARGEST_HEADER = 16 * 2 ** 20;
const capabilities = {
  authentication_failure_close: true,
  'basic.nack': true,
  'connection.blocked': true,
  consumer_cancel_notify: true,
  exchange_exchange_bindings: true,
  publisher_confirms: true,
};

/** In tuning, 0 means no limit. */
function lower(ours: number, theirs: number): number {
  return Math.min(ours, theirs || ours);
}

function frameType(view: DataView, start: number, end: number): number {
  if (view.getUint8(end - 1) !== FRAME_END) throw codecError('a frame does not end in 0xCE');
  return view.getUint8(start);
}

export class Connection091 extends WireConnection<Channel> {
  private readonly calls = new Calls((method) => this.send(method));
  private readonly closedChannels = new ClosedChannels();

  constructor(settings: Settings, events: WireEvents) {
    super('0-9-1', 1, settings, events);
  }

  override get refusesFrameSize(): boolean {
    const isTuned = this.channelMax > 0;
    return isTuned && this.frameSize < (this.dialect.smallestFrameSize ?? 0);
  }

  async updateSecret(newSecret: string): Promise<void> {
    await this.calls.call({ kind: 'connection.update-secret', newSecret, reason: 'refresh' });
  }

  protected async handshake(credentials: Credentials): Promise<void> {
    const { settings } = this;
    this.frameSize = Math.max(settings.frameSize, MIN_FRAME_SIZE);
    this.socket.sendRaw(PROTOCOL_HEADER);
    const start = await this.expect('connection.start');
    this.identify(start.serverProperties);
    const login = await Login.start(settings, credentials, String(start.mechanisms).split(' '));
    const { properties } = settings.options;
    this.send({
      kind: 'connection.start-ok',
      clientProperties: { ...CLIENT_PROPERTIES, connection_name: settings.name, ...properties, capabilities },
      mechanism: login.mechanism,
      response: login.initialResponse,
      locale: settings.url.parameters.get('locale') ?? 'en_US',
    });
    let tune = await this.expect('connection.secure', 'connection.tune');
    while (tune.kind === 'connection.secure') {
      this.send({ kind: 'connection.secure-ok', response: await login.respond(tune.challenge) });
      tune = await this.expect('connection.secure', 'connection.tune');
    }
    await login.finish(undefined);
    this.tune(tune);
    this.send({ kind: 'connection.open', virtualHost: settings.vhost ?? '/' });
    await this.expect('connection.open-ok');
  }

  protected createSession(channel: number, lost: Lost): Channel {
    return new Channel(this, channel, lost);
  }

  protected route(slab: Slab, start: number, end: number): void {
    const { view } = slab;
    const type = frameType(view, start, end);
    const number = view.getUint16(start + 1);
    const channel = number === 0 ? undefined : this.sessions.get(number);
    if (channel !== undefined) {
      if (!this.closedChannels.isLeftOver(number, type, view, start, end)) channel.frame(type, slab, start, end);
    } else if (number === 0 && type === METHOD_FRAME) {
      this.method(decodeMethod(slab, start));
    } else if (number === 0 && type === HEARTBEAT_FRAME) {
      for (const each of this.sessions.values()) each.idle();
    } else if (this.isOpen && !this.closedChannels.has(number)) {
      throw protocolViolation(`a frame of type ${type} came on channel ${number}, which has no use for it`);
    }
  }

  protected override nextChannel(): number {
    return this.closedChannels.choose(this.sessions, this.channelMax);
  }

  protected sendClose(fault: AmqpError | undefined): void {
    const replyCode = fault === undefined ? 200 : fault.code === 'PROTOCOL_VIOLATION' ? 505 : 501;
    this.socket.outbox.flush();
    this.send({ kind: 'connection.close', replyCode, replyText: fault?.message.slice(0, 80).toWellFormed() });
  }

  protected override end(error: AmqpError, linger: boolean): void {
    this.calls.fail(error, undefined);
    super.end(error, linger);
  }

  private tune(offer: Method<'connection.tune'>): void {
    if (offer.frameMax !== 0 && offer.frameMax < MIN_FRAME_SIZE) {
      throw protocolViolation(`it offered frames of ${offer.frameMax} bytes`);
    }
    const heartbeat = lower(this.settings.heartbeat, offer.heartbeat);
    this.channelMax = lower(this.settings.channelMax, offer.channelMax);
    this.frameSize = lower(this.frameSize, offer.frameMax);
    this.socket.reader.maxFrameSize = Math.max(this.frameSize, LARGEST_HEADER);
    this.send({ kind: 'connection.tune-ok', channelMax: this.channelMax, frameMax: this.frameSize, heartbeat });
    this.socket.keepAlive(heartbeat * 500, heartbeat * 2000);
  }

  private method(method: Method): void {
    if (method.kind === 'connection.close') {
      this.send({ kind: 'connection.close-ok' });
      this.end(closeError(method, this.dialect), true);
    } else if (!this.isOpen) {
      if (method.kind === 'connection.close-ok') this.end(closedError('connection'), false);
    } else if (method.kind === 'connection.blocked' || method.kind === 'connection.unblocked') {
      this.setBlocked(method.kind === 'connection.blocked' ? method.reason : undefined);
    } else {
      this.calls.answer(method);
    }
  }

  private async expect<Kind extends Method['kind']>(...kinds: Kind[]): Promise<Method<Kind>> {
    const input = await this.next();
    if (input instanceof Uint8Array) throw protocolMismatch('0-9-1', input);
    const { slab, start, end } = input;
    const type = frameType(slab.view, start, end);
    if (type === HEARTBEAT_FRAME) return this.expect(...kinds);
    const method =
      type === METHOD_FRAME && slab.view.getUint16(start + 1) === 0 ? decodeMethod(slab, start) : undefined;
    if (kinds.includes(method?.kind as Kind)) return method as Method<Kind>;
    if (method?.kind !== 'connection.close') throw protocolViolation(`${kinds.join(' or ')} was due`);
    this.send({ kind: 'connection.close-ok' });
    // Once the login is over, a 530 is about something else, such as the vhost.
    const isLoggingIn = kinds.includes('connection.secure' as Kind);
    if (method.replyCode !== 403 && !(method.replyCode === 530 && isLoggingIn)) throw closeError(method, this.dialect);
    const details = { brokerCode: method.replyCode, brokerText: method.replyText };
    throw new AmqpError('LOGIN_REFUSED', 'connection', `the broker refused the login: ${method.replyText}`, details);
  }

  private send(method: MethodInput): void {
    sendMethod(this, 0, method);
  }
}
