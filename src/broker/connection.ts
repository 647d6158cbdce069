import { createRequire } from 'node:module';
import type { Socket } from 'node:net';
import type { Protocol } from '../codec/message.js';
import type { Slab } from '../codec/slab.js';
import { FramedSocket, type SocketEvents } from '../connection/socket.js';
import { generic } from '../dialects/generic.js';
import type { Carrier, Output } from '../session/carrier.js';
import type { AmqpError } from '../support/errors.js';
import type { User } from './definitions.js';
import { MAX_MESSAGE_SIZE } from './message.js';
import { refuse } from './refusals.js';
import type { BrokerState } from './state.js';
import type { Permissions } from './users.js';
import type { Client, VirtualHost } from './virtual-host.js';

export const FRAME_SIZE = 128 * 1024;
export const CHANNEL_MAX = 2047;
export const HEARTBEAT_SECONDS = 60;
export const HANDSHAKE_MILLIS = 10_000;

export const SERVER_PROPERTIES = {
  product: 'amqpwire',
  version: createRequire(import.meta.url)('amqpwire/package.json').version as string,
  platform: `Node.js ${process.versions.node}`,
};

class PausableSocket extends FramedSocket {
  isPaused = false;

  /** While the socket is paused, the client's heartbeats cannot be heard. */
  override peerSilent(millis: number): void {
    if (!this.isPaused) super.peerSilent(millis);
  }
}

/** One client's connection: what is the same on both protocols. */
export abstract class Connection implements Carrier, SocketEvents, Client {
  readonly dialect = generic;
  readonly broker: BrokerState;
  /** These two are known once the handshake is over, which is before any channel opens. */
  vhost!: VirtualHost;
  permissions!: Permissions;
  readonly output: Output;
  readonly maxMessageSize = MAX_MESSAGE_SIZE;
  frameSize = FRAME_SIZE;
  /** Set while the client is asked not to publish. */
  blocked: string | undefined = undefined;
  protected readonly socket: PausableSocket;
  protected isOver = false;
  private user: User | undefined = undefined;
  private readonly stream: Socket;
  private readonly handshakeTimer: NodeJS.Timeout;

  constructor(protocol: Protocol, broker: BrokerState, stream: Socket) {
    this.broker = broker;
    this.stream = stream;
    this.socket = new PausableSocket(protocol, FRAME_SIZE, this);
    this.output = this.socket.outbox;
    this.handshakeTimer = setTimeout(() => this.end(false), HANDSHAKE_MILLIS);
  }

  abstract protocolHeader(header: Buffer): void;
  abstract frame(slab: Slab, start: number, end: number): void;
  abstract drained(): void;
  abstract release(channel: number): void;
  abstract alarmRaised(): void;
  /** Tells the client that `blocked` has changed. */
  protected abstract blockedChanged(): void;
  protected abstract sendClose(error: AmqpError): void;
  protected abstract abandonSessions(): void;

  /** `bytes` are those that were read to learn the protocol. */
  start(bytes: Buffer): this {
    const { stream, socket } = this;
    socket.attach({ stream, sink: stream });
    stream.on('data', (chunk: Buffer) => socket.push(chunk));
    socket.push(bytes);
    return this;
  }

  /**
   * Call after each message that the client publishes. Over the limit it is asked to stop, but is still read, so that
   * its acknowledgements can make room. Only one that goes on regardless is not read any more.
   */
  published(): void {
    const { memory } = this.broker;
    if (!memory.isOverLimit) return;
    if (memory.isOverHeadroom) this.setPaused(true);
    this.block();
  }

  block(): void {
    this.broker.memory.blocked.add(this);
    if (this.blocked !== undefined) return;
    this.blocked = 'low on memory';
    this.blockedChanged();
  }

  unblock(): void {
    if (this.isOver) return;
    this.setPaused(false);
    this.blocked = undefined;
    this.blockedChanged();
  }

  shutDown(): void {
    this.faulted(refuse('CLOSED', 'the broker is shutting down', 'connection'));
  }

  faulted(error: AmqpError): void {
    if (!this.isOver) this.sendClose(error);
    this.end(true);
  }

  broken(): void {
    this.end(false);
  }

  /** Returns whether the login is accepted. */
  protected logIn(mechanism: string, response: Uint8Array): boolean {
    const { users } = this.broker;
    if (users.acceptsAnyone) return true;
    this.user = users.logIn(mechanism, response);
    return this.user !== undefined;
  }

  /** Ends the handshake. The times are those of `keepAlive`. */
  protected opened(name: string, sendWithin: number, deadAfter: number): void {
    const vhost = this.broker.vhosts.get(name);
    if (vhost === undefined) throw refuse('NOT_ALLOWED', `vhost '${name}' not found`, 'connection');
    this.permissions = this.broker.users.permissionsOf(this.user, name);
    this.vhost = vhost;
    clearTimeout(this.handshakeTimer);
    this.socket.keepAlive(sendWithin, deadAfter);
  }

  protected end(linger: boolean): void {
    if (this.isOver) return;
    this.isOver = true;
    clearTimeout(this.handshakeTimer);
    this.socket.hangUp(linger);
    this.setPaused(false);
    this.broker.memory.blocked.delete(this);
    this.abandonSessions();
    this.vhost?.dropExclusiveQueues(this);
  }

  protected setPaused(isPaused: boolean): void {
    this.socket.isPaused = isPaused;
    if (isPaused) this.stream.pause();
    else this.stream.resume();
  }
}
