/**
 * The life of one socket: dial, handshake, sessions by channel number, close. It is never reopened.
 *
 * During the handshake, frames are queued, and the protocol's `handshake` awaits them one by one with `next`. After it,
 * each frame goes straight from the reader to `route`, which hands it to its session. However the connection ends, `end`
 * runs once: it tells the owner first, and then every session.
 */
import type { Composite } from '../codec/amqp10/definitions.js';
import type { Protocol } from '../codec/message.js';
import type { Slab } from '../codec/slab.js';
import type { Table } from '../codec/values.js';
import type { BrokerInfo, Dialect } from '../dialects/dialect.js';
import { identify } from '../dialects/index.js';
import type { QueueType, Topology } from '../dialects/topology.js';
import type { ClientCarrier, Input, Output } from '../session/carrier.js';
import type { Source } from '../session/endpoints.js';
import type { Lost, ProtocolSession } from '../session/links.js';
import { AmqpError, abortedError, asAmqpError, closedError, protocolViolation } from '../support/errors.js';
import { Fifo } from '../support/fifo.js';
import { IdTable, inTurn } from '../support/id-table.js';
import { onAbort } from '../support/signal.js';
import { Gate, Pending, untilDeadline } from '../support/waiting.js';
import { Administrator } from './administrator.js';
import { type Settings, timeoutOf } from './options.js';
import { probeQueueType } from './queue-type.js';
import type { Credentials } from './sasl.js';
import { FramedSocket, type SocketEvents } from './socket.js';
import type { TraceEvent } from './trace.js';
import { openTransport, type Route } from './transport.js';

export interface WireEvents {
  lost: Lost;
  blocked(reason: string | undefined): void;
  trace: ((event: TraceEvent) => void) | undefined;
}

export interface WireSession extends ProtocolSession {
  open(): Promise<void>;
  abandon(error: AmqpError): void;
}

/** What the peer sends during the handshake: a protocol header, or a frame. */
export type HandshakeInput = Buffer | { slab: Slab; start: number; end: number };

const HANDSHAKE_FRAME_SIZE = 128 * 1024;
const MOST_EARLY_FRAMES = 64;

export const CLIENT_PROPERTIES = { product: 'amqpwire', platform: `Node.js ${process.versions.node}` };

export abstract class WireConnection<S extends WireSession = WireSession> implements ClientCarrier, SocketEvents {
  readonly protocol: Protocol;
  readonly #settings: Settings;
  readonly input: Input;
  readonly output: Output;
  readonly maxMessageSize: number;
  frameSize = 512;
  broker!: BrokerInfo;
  dialect!: Dialect;
  remoteOpen: Composite<'open'> | undefined = undefined;
  blocked: string | undefined = undefined;
  failure: AmqpError | undefined = undefined;
  protected readonly socket: FramedSocket;
  protected readonly sessions: IdTable<S>;
  protected channelMax = 0;
  protected state: 'opening' | 'open' | 'closing' | 'closed' = 'opening';
  private readonly events: WireEvents;
  private readonly firstChannel: number;
  readonly administrator: Administrator;
  private readonly early = new Fifo<HandshakeInput>();
  private readonly arrived = new Gate();
  private readonly ended = new Pending();
  private hasSentRaw = false;
  private turn = 0;

  constructor(protocol: Protocol, firstChannel: number, settings: Settings, events: WireEvents) {
    this.protocol = protocol;
    this.#settings = settings;
    this.events = events;
    this.identify({});
    this.firstChannel = firstChannel;
    this.maxMessageSize = settings.maxMessageSize;
    this.sessions = new IdTable(firstChannel);
    this.socket = new FramedSocket(protocol, HANDSHAKE_FRAME_SIZE, this, events.trace);
    this.input = this.socket.reader;
    this.output = this.socket.outbox;
    this.administrator = new Administrator(
      {
        openSpare: async (lost) => (this.hasFreeChannel ? this.openSession(lost) : undefined),
        anySession: () => this.sessions.values()[0] as S,
      },
      timeoutOf(settings.options),
    );
  }

  /** Holds the password, so it is kept where no inspection reaches. */
  get settings(): Settings {
    return this.#settings;
  }

  get isOpen(): boolean {
    return this.state === 'open';
  }

  get refusalsEndSessions(): boolean {
    return this.protocol === '0-9-1' || this.dialect.refusalsEndSessions;
  }

  get channelsInUse(): number {
    return this.sessions.size;
  }

  get channelsFree(): number {
    return this.channelMax + 1 - this.firstChannel - this.sessions.size;
  }

  /** Whether the peer has said anything at all. */
  get wasAnswered(): boolean {
    return this.socket.bytesIn > 0;
  }

  /** Whether a hang-up in the handshake is likely to be over the frame size that we asked for. */
  get refusesFrameSize(): boolean {
    return false;
  }

  abstract updateSecret(secret: string): Promise<void>;
  protected abstract handshake(credentials: Credentials): Promise<void>;
  protected abstract createSession(channel: number, lost: Lost): S;
  /** Takes a frame once the handshake is over. */
  protected abstract route(slab: Slab, start: number, end: number): void;
  /** Sends any settlements that are still held, and then the close. */
  protected abstract sendClose(fault: AmqpError | undefined): void;

  async open(credentials: Credentials, route: Route, signal: AbortSignal): Promise<void> {
    const unwatch = onAbort(signal, () => this.end(closedError('connection'), false));
    try {
      this.socket.attach(await openTransport(this.settings, route, this.socket, signal));
      if (signal.aborted) throw abortedError(signal, 'connection');
      await this.handshake(credentials);
      if (this.failure !== undefined && this.early.size === 0) throw this.failure;
    } catch (thrown) {
      const error = asAmqpError(thrown, 'LOGIN_REFUSED', 'connection');
      this.end(error, true);
      throw error;
    } finally {
      unwatch();
    }
    this.takeEarlyFrames();
  }

  async openSession(lost: Lost): Promise<S> {
    if (!this.hasFreeChannel) await this.administrator.standDown();
    if (this.state !== 'open') throw this.failure ?? closedError('connection');
    if (!this.hasFreeChannel) {
      const message = `all ${this.sessions.size} channels that this connection may have are in use`;
      throw new AmqpError('LIMIT_EXCEEDED', 'session', message);
    }
    const session = this.createSession(this.nextChannel(), lost);
    this.sessions.set(session.channel, session);
    await session.open();
    return session;
  }

  administer<T>(task: (topology: Topology) => Promise<T>, signal?: AbortSignal): Promise<T> {
    return this.administrator.run(task, signal);
  }

  queueType(source: Source): Promise<QueueType | undefined> {
    return probeQueueType(this, source);
  }

  release(channel: number): void {
    this.sessions.delete(channel);
  }

  /** The peer may answer these bytes, so from now on a frame that no session expects is ignored. */
  sendRaw(bytes: Uint8Array): void {
    this.hasSentRaw = true;
    this.socket.sendRaw(bytes);
  }

  async close(deadline: AbortSignal): Promise<void> {
    const closed = closedError('connection');
    if (this.state === 'open') {
      this.sendClose(undefined);
      this.socket.outbox.flush();
      this.state = 'closing';
      this.abandonSessions(closed);
    }
    await untilDeadline(deadline, this.ended.promise);
    this.end(closed, true);
  }

  frame(slab: Slab, start: number, end: number): void {
    if (this.state === 'opening') this.arrive({ slab, start, end });
    else if (!this.hasSentRaw) this.route(slab, start, end);
    else this.routeLeniently(slab, start, end);
  }

  protocolHeader(header: Buffer): void {
    if (this.state !== 'opening') throw protocolViolation('it sent a protocol header in mid-conversation');
    this.arrive(header);
  }

  drained(): void {
    for (const session of inTurn(this.sessions.values(), this.turn++)) session.resume();
  }

  faulted(error: AmqpError): void {
    if (this.state === 'open') this.sendClose(error);
    this.end(error, true);
  }

  broken(error: AmqpError): void {
    this.end(error, false);
  }

  /** The next thing that the peer sends during the handshake. Frames that came before a break are still given. */
  protected async next(): Promise<HandshakeInput> {
    while (this.early.size === 0) {
      if (this.failure !== undefined) throw this.failure;
      await this.arrived.wait();
    }
    return this.early.shift() as HandshakeInput;
  }

  /** The number for a new session. There is a free one. */
  protected nextChannel(): number {
    return this.sessions.free;
  }

  protected identify(properties: Table): void {
    Object.assign(this, identify(properties, this.settings.options.dialect));
  }

  protected setBlocked(reason: string | undefined): void {
    this.blocked = reason;
    this.events.blocked(reason);
    if (reason === undefined) this.drained();
  }

  /** With `linger`, our last frames are given a moment to leave. */
  protected end(error: AmqpError, linger: boolean): void {
    this.socket.hangUp(linger);
    if (this.state === 'closed') return;
    const wasOpen = this.state === 'open';
    this.state = 'closed';
    this.failure = error;
    this.arrived.open();
    this.ended.resolve();
    if (wasOpen) this.events.lost(this.socket.heartbeat?.explain(error) ?? error);
    this.abandonSessions(error);
  }

  private get hasFreeChannel(): boolean {
    return this.channelsFree > 0;
  }

  private abandonSessions(error: AmqpError): void {
    for (const session of this.sessions.values()) session.abandon(error);
  }

  private arrive(input: HandshakeInput): void {
    if (this.early.size >= MOST_EARLY_FRAMES) throw protocolViolation('it floods the handshake with frames');
    this.early.push(input);
    this.arrived.open();
  }

  /** Routes the frames that were queued behind the handshake's last. A close among them gives the reason for a break. */
  private takeEarlyFrames(): void {
    const { failure } = this;
    this.state = 'open';
    try {
      for (const input of this.early.drain()) {
        if (input instanceof Uint8Array) this.protocolHeader(input);
        else if (this.isOpen) this.route(input.slab, input.start, input.end);
      }
    } catch (error) {
      this.faulted(asAmqpError(error, 'PROTOCOL_VIOLATION', 'connection'));
    }
    if (failure !== undefined) this.end(failure, false);
    if (!this.isOpen) throw this.failure;
  }

  private routeLeniently(slab: Slab, start: number, end: number): void {
    try {
      this.route(slab, start, end);
    } catch (error) {
      if ((error as AmqpError).code !== 'PROTOCOL_VIOLATION') throw error;
    }
  }
}

export function protocolMismatch(ours: Protocol, header: Buffer): AmqpError {
  const version = header.subarray(4).join(' ');
  const advice = ours === '1.0' && version === '0 0 9 1' ? "; use protocol '0-9-1'" : '';
  const message = `the peer does not speak AMQP ${ours} here: it answered with the header AMQP ${version}${advice}`;
  return new AmqpError('PROTOCOL_MISMATCH', 'connection', message);
}
