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
  writeFrame,
} from '../../codec/amqp10/frames.js';
import { ByteReader } from '../../codec/byte-reader.js';
import type { Slab } from '../../codec/slab.js';
import { peerError, wireError } from '../../session/amqp10/errors.js';
import type { Destination } from '../../session/amqp10/redirects.js';
import { Session10 } from '../../session/amqp10/session.js';
import { sendPerformative } from '../../session/amqp10/session-endpoint.js';
import type { Lost } from '../../session/links.js';
import { AmqpError, protocolViolation, unsupported } from '../../support/errors.js';
import type { Settings } from '../options.js';
import { type Credentials, Login, secretBytes } from '../sasl.js';
import { CLIENT_PROPERTIES, protocolMismatch, WireConnection, type WireEvents } from '../wire-connection.js';

type Handshake = SaslPerformative | Performative;

const SASL_OUTCOMES = ['ok', 'auth', 'sys', 'sys-perm', 'sys-temp'];

/** What a client must choose before the peer has said anything. */
export interface Approach {
  usesSasl: boolean;
  vhostPrefix: string | undefined;
}

function hostnameFor({ url, vhost, options }: Settings, vhostPrefix: string | undefined): string {
  if (options.hostname !== undefined || vhost === undefined) return options.hostname ?? url.host;
  // A URL's `/%2f` asks for the default vhost, which only brokers with a prefix call `/`.
  return !vhostPrefix && vhost === '/' ? url.host : `${vhostPrefix ?? ''}${vhost}`;
}

export class Connection10 extends WireConnection<Session10> {
  /** Set if the handshake failed because this peer needs another approach. */
  correction: Partial<Approach> | undefined = undefined;
  private readonly approach: Approach;
  private hasSentClose = false;
  /** Each side numbers its channels by itself, and a frame carries its sender's number. */
  private readonly byRemoteChannel: (Session10 | undefined)[] = [];
  /** The peer's channels on which a session has ended. A late frame there is dropped, and harms no other session. */
  private readonly endedChannels = new Set<number | undefined>();

  constructor(settings: Settings, events: WireEvents, approach: Approach) {
    super('1.0', 0, settings, events);
    this.approach = approach;
  }

  async updateSecret(secret: string): Promise<void> {
    await this.administer(async ({ refreshToken }) => {
      if (refreshToken === undefined) throw unsupported('this broker has no way to replace a secret', 'connection');
      await refreshToken(secretBytes(secret));
    });
  }

  protected async handshake(credentials: Credentials): Promise<void> {
    const { options, frameSize, heartbeat, channelMax } = this.settings;
    const hostname = hostnameFor(this.settings, this.approach.vhostPrefix);
    if (this.approach.usesSasl) await this.logIn(credentials, hostname);
    this.socket.sendRaw(PROTOCOL_HEADER);
    const open: Composite<'open'> = {
      kind: 'open',
      containerId: options.containerId ?? crypto.randomUUID(),
      hostname,
      maxFrameSize: frameSize,
      channelMax,
      idleTimeOut: heartbeat * 1000 || undefined,
      desiredCapabilities: ['ANONYMOUS-RELAY'],
      properties: { ...CLIENT_PROPERTIES, connection_name: this.settings.name, ...options.properties },
    };
    this.socket.sendRaw(encodeFrame({ type: 'amqp', channel: 0, performative: open }));
    await this.expectHeader(PROTOCOL_HEADER);
    try {
      await this.agree(await this.expect('open'), hostname);
    } catch (error) {
      this.sendClose(error as AmqpError);
      throw error;
    }
  }

  protected createSession(channel: number, lost: Lost): Session10 {
    return new Session10(this, channel, lost, {
      connectionFrame: (performative) => this.performative(performative, undefined),
      isHere: (destination) => this.isHere(destination),
    });
  }

  override release(channel: number): void {
    const session = this.sessions.get(channel);
    if (session?.remoteChannel !== undefined) {
      this.byRemoteChannel[session.remoteChannel] = undefined;
      this.endedChannels.add(session.remoteChannel);
    }
    super.release(channel);
  }

  protected route(slab: Slab, start: number, end: number): void {
    const { view } = slab;
    const body = bodyOffset(view, start, end);
    if (view.getUint8(start + 5) !== AMQP_FRAME) throw protocolViolation('it sent a frame that is not an AMQP frame');
    if (body === end) return;
    const channel = view.getUint16(start + 6);
    const session = this.byRemoteChannel[channel];
    if (session !== undefined) session.endpoint.frame(slab, body, end);
    else this.performative(readComposite(new ByteReader(slab, body, end), kinds.performative), channel);
  }

  protected sendClose(fault: AmqpError | undefined): void {
    if (this.hasSentClose || this.failure !== undefined) return;
    this.hasSentClose = true;
    const usual = fault?.code === 'CODEC' ? 'amqp:decode-error' : 'amqp:connection:framing-error';
    const condition = String(fault?.brokerCode ?? usual);
    this.socket.outbox.flush();
    sendPerformative(this, 0, { kind: 'close', error: fault && wireError(condition, fault.message) });
    // Nothing may follow a close, not even a heartbeat.
    this.socket.outbox.flush();
    this.socket.outbox.disconnect();
  }

  /** `freeChannel` is the channel that it came on, if no session has that one. */
  private performative(performative: Performative, freeChannel: number | undefined): void {
    if (performative.kind === 'close') {
      if (this.isOpen) this.sendClose(undefined);
      this.end(peerError(performative.error, 'connection', this.dialect), this.isOpen);
      return;
    }
    if (!this.isOpen) return;
    if (performative.kind !== 'begin' && performative.kind !== 'open' && this.endedChannels.has(freeChannel)) return;
    const session = performative.kind === 'begin' ? this.sessions.get(performative.remoteChannel ?? -1) : undefined;
    if (
      performative.kind !== 'begin' ||
      freeChannel === undefined ||
      session === undefined ||
      session.remoteChannel !== undefined
    ) {
      throw protocolViolation(`it sent ${performative.kind} where no session awaits one`);
    }
    if (freeChannel > this.settings.channelMax) throw protocolViolation(`channel ${freeChannel} is over our limit`);
    session.remoteChannel = freeChannel;
    this.byRemoteChannel[freeChannel] = session;
    session.endpoint.onBegin(performative);
  }

  private async agree(remote: Composite<'open'>, hostname: string): Promise<void> {
    const { frameSize, heartbeat, channelMax } = this.settings;
    this.remoteOpen = remote;
    this.identify(remote.properties ?? {});
    const { vhostPrefix, unfitFor10 } = this.dialect;
    if (unfitFor10 !== undefined) {
      this.sendClose(undefined);
      throw unsupported(unfitFor10, 'connection');
    }
    if (hostnameFor(this.settings, vhostPrefix) !== hostname) {
      this.correction = { vhostPrefix };
      this.sendClose(undefined);
      // Until it answers, the peer may hold our container id.
      await this.next();
      throw new AmqpError('CONNECT_FAILED', 'connection', 'the broker names its vhosts in another way');
    }
    // The convention for refusing: open, say so, and give the reason in a close.
    if (remote.properties?.['amqp:connection-establishment-failed'] === true) await this.expect();
    const { maxFrameSize = Infinity, idleTimeOut = 0 } = remote;
    if (maxFrameSize < MIN_FRAME_SIZE) throw protocolViolation(`it takes frames of only ${maxFrameSize} bytes`);
    this.frameSize = Math.min(frameSize, maxFrameSize);
    this.channelMax = Math.min(channelMax, remote.channelMax ?? channelMax);
    this.socket.reader.maxFrameSize = frameSize;
    this.socket.keepAlive(idleTimeOut / 2, heartbeat * 2000);
  }

  private isHere({ networkHost, port, hostname }: Destination): boolean {
    const { url } = this.settings;
    const ours = hostnameFor(this.settings, this.approach.vhostPrefix);
    return (networkHost ?? url.host) === url.host && (port ?? url.port) === url.port && (hostname ?? ours) === ours;
  }

  private async logIn(credentials: Credentials, hostname: string): Promise<void> {
    const send = (performative: SaslPerformative): void =>
      this.output.send(writeFrame, { type: 'sasl', channel: 0, performative });
    this.socket.sendRaw(SASL_HEADER);
    await this.expectHeader(SASL_HEADER);
    const { saslServerMechanisms } = await this.expect('sasl-mechanisms');
    const login = await Login.start(this.settings, credentials, saslServerMechanisms);
    send({ kind: 'sasl-init', mechanism: login.mechanism, initialResponse: login.initialResponse, hostname });
    let outcome = await this.expect('sasl-challenge', 'sasl-outcome');
    while (outcome.kind === 'sasl-challenge') {
      send({ kind: 'sasl-response', response: await login.respond(outcome.challenge) });
      outcome = await this.expect('sasl-challenge', 'sasl-outcome');
    }
    const verdict = SASL_OUTCOMES[outcome.code] ?? String(outcome.code);
    if (verdict === 'ok') return login.finish(outcome.additionalData);
    const details = { brokerCode: outcome.code, brokerText: verdict, retryable: verdict === 'sys-temp' };
    const message = `the broker refused the login with ${login.mechanism} (SASL outcome: ${verdict})`;
    throw new AmqpError('LOGIN_REFUSED', 'connection', message, details);
  }

  private async expectHeader(header: Uint8Array): Promise<void> {
    const input = await this.next();
    if (!(input instanceof Uint8Array)) throw protocolViolation('a protocol header was due');
    if (input.equals(header)) return;
    if (input.equals(PROTOCOL_HEADER)) this.correction = { usesSasl: false };
    throw protocolMismatch('1.0', input);
  }

  private async expect<Kind extends Handshake['kind']>(...wanted: Kind[]): Promise<Composite<Kind>> {
    const input = await this.next();
    if (input instanceof Uint8Array) throw protocolMismatch('1.0', input);
    const frame = readFrame(new ByteReader(input.slab, input.start, input.end));
    if (frame.type === 'heartbeat') return this.expect(...wanted);
    const { performative } = frame;
    if (wanted.includes(performative.kind as Kind)) return performative as unknown as Composite<Kind>;
    if (performative.kind !== 'close') throw protocolViolation(`it sent ${performative.kind} out of turn`);
    this.sendClose(undefined);
    throw peerError(performative.error, 'connection', this.dialect);
  }
}
