/**
 * One end of a 1.0 session, the client's or the embedded broker's.
 *
 * It counts transfer frames against both sides' windows, and routes each incoming frame to its link. Each side numbers
 * its links by itself, so links are kept by our handle and by the peer's, and an attach is matched by name and role.
 * A breach of a session's rules ends that session alone; any other error is the connection's.
 */
import { readComposite } from '../../codec/amqp10/composite.js';
import { type Composite, kinds, type Performative, RECEIVER } from '../../codec/amqp10/definitions.js';
import { writeFrame } from '../../codec/amqp10/frames.js';
import { ABSENT, ACCEPTED, QuickReader } from '../../codec/amqp10/unrolled.js';
import { ByteReader } from '../../codec/byte-reader.js';
import type { Slab } from '../../codec/slab.js';
import { AmqpError, closedError, invalidArgument } from '../../support/errors.js';
import { IdTable, inTurn } from '../../support/id-table.js';
import { Pending } from '../../support/waiting.js';
import type { Carrier } from '../carrier.js';
import { collateral } from '../refusals.js';
import { Dispositions } from './dispositions.js';
import { breach, peerError, type WireError, wireError } from './errors.js';
import type { LinkEndpoint } from './link-endpoint.js';

/** Credit bounds what we are sent, so our window is left wide open, and renewed when half is used. */
const WINDOW = 0x7fff_ffff;

const quick = new QuickReader();

export type LinkFlow = Pick<
  Composite<'flow'>,
  'handle' | 'deliveryCount' | 'linkCredit' | 'available' | 'drain' | 'echo'
>;

export interface SessionEvents {
  /** The peer has attached a link that we did not ask for. Answer with a new endpoint's `attach`. */
  attached(attach: Composite<'attach'>): void;
  /** A frame that is the connection's business has come on this session's channel. */
  connectionFrame(performative: Composite<'open' | 'begin' | 'close'>): void;
  /** Once, however the session ends, and before its links are told. */
  ended(error: AmqpError): void;
}

export function sendPerformative(
  carrier: Pick<Carrier, 'output' | 'frameSize'>,
  channel: number,
  performative: Performative,
): void {
  carrier.output.send((writer) => {
    const start = writer.offset;
    writeFrame(writer, { type: 'amqp', channel, performative });
    const size = writer.offset - start;
    if (size > carrier.frameSize) {
      throw invalidArgument(
        `${performative.kind} takes ${size} bytes, and must fit one frame of ${carrier.frameSize}`,
        'link',
      );
    }
  }, undefined);
}

export class SessionEndpoint {
  readonly carrier: Carrier;
  readonly channel: number;
  readonly dispositions: Dispositions;
  /** How many more transfer frames the peer will take. */
  remoteWindow = 0;
  /** The peer offers no window at all, which is how RabbitMQ shows a resource alarm. */
  isShutByPeer = false;
  /** False while our own flows show an alarm in that way. */
  offersWindow = true;
  state: 'beginning' | 'mapped' | 'ending' | 'ended' = 'beginning';
  private readonly events: SessionEvents;
  private readonly links = new IdTable<LinkEndpoint>(0);
  private readonly byRemoteHandle: (LinkEndpoint | undefined)[] = [];
  /** Our attaches that await the peer's, by role and name, oldest first. */
  private readonly attaching = new Map<string, LinkEndpoint>();
  private readonly begun = new Pending();
  private readonly unmapped = new Pending();
  private failure: AmqpError | undefined = undefined;
  // Serial numbers are kept as signed 32-bit integers, which V8 does not box.
  private nextOutgoingId = 0;
  private nextIncomingId = 0;
  private advertisedAt = 0;
  private handleMax = 0;
  private turn = 0;

  constructor(carrier: Carrier, channel: number, events: SessionEvents) {
    this.carrier = carrier;
    this.channel = channel;
    this.events = events;
    this.dispositions = new Dispositions(this);
  }

  /** Resolves once both sides have begun. To answer the peer's begin, give its channel, and then call `onBegin`. */
  begin(remoteChannel?: number, handleMax?: number): Promise<void> {
    const windows = { nextOutgoingId: 0, incomingWindow: WINDOW, outgoingWindow: WINDOW };
    this.send({ kind: 'begin', remoteChannel, handleMax, ...windows });
    return this.begun.promise;
  }

  onBegin(begin: Composite<'begin'>): void {
    if (this.state !== 'beginning') return;
    this.state = 'mapped';
    this.nextIncomingId = begin.nextOutgoingId | 0;
    this.advertisedAt = this.nextIncomingId;
    this.remoteWindow = Math.min(begin.incomingWindow, WINDOW);
    this.isShutByPeer = begin.incomingWindow === 0;
    this.handleMax = begin.handleMax ?? 0xffff_ffff;
    this.begun.resolve();
  }

  /** Resolves once the peer has ended too. */
  end(error?: WireError, reason: AmqpError = closedError('session')): Promise<void> {
    if (this.state === 'beginning' || this.state === 'mapped') {
      this.send({ kind: 'end', error });
      this.state = 'ending';
      this.endLinks(reason);
    }
    return this.unmapped.promise;
  }

  /** The session is over, with no more frames either way. */
  abandon(error: AmqpError): void {
    const wasLive = this.state !== 'ending' && this.state !== 'ended';
    this.state = 'ended';
    this.carrier.release(this.channel);
    this.unmapped.resolve();
    if (wasLive) this.endLinks(error);
  }

  /** Accepts go first, so that the peer sees things in the order in which they were done. */
  send(performative: Performative): void {
    if (this.state === 'ending' || this.state === 'ended') return;
    this.dispositions.writeAccepted();
    sendPerformative(this.carrier, this.channel, performative);
  }

  sendFlow(link: LinkFlow = {}): void {
    this.advertisedAt = this.nextIncomingId;
    this.send({
      kind: 'flow',
      nextIncomingId: this.nextIncomingId >>> 0,
      incomingWindow: this.offersWindow ? WINDOW : 0,
      nextOutgoingId: this.nextOutgoingId >>> 0,
      outgoingWindow: WINDOW,
      handle: link.handle,
      deliveryCount: link.deliveryCount,
      linkCredit: link.linkCredit,
      available: link.available,
      drain: link.drain,
      echo: link.echo,
    });
  }

  transferSent(): void {
    this.nextOutgoingId = (this.nextOutgoingId + 1) | 0;
    this.remoteWindow--;
  }

  /** Gives each sender a chance to send, a different one first each time. */
  resume(): void {
    for (const link of inTurn(this.links.values(), this.turn++)) link.resume();
  }

  /** Sends the link's attach, and returns its handle. With `remote`, that is the answer to the peer's. */
  attach(
    link: LinkEndpoint,
    attach: Omit<Composite<'attach'>, 'handle'>,
    remote: Composite<'attach'> | undefined,
  ): number {
    if (this.failure !== undefined) throw this.failure;
    const handle = this.links.free;
    const key = `${attach.role}${attach.name}`;
    if (handle > this.handleMax) {
      throw new AmqpError('LIMIT_EXCEEDED', 'session', `the peer allows ${this.handleMax + 1} links on a session`);
    }
    if (remote === undefined && this.attaching.has(key)) throw invalidArgument("a link's name must be its own", 'link');
    this.send({ ...attach, handle });
    this.links.set(handle, link);
    if (remote === undefined) this.attaching.set(key, link);
    else this.byRemoteHandle[remote.handle] = link;
    return handle;
  }

  /** Takes the body of a frame on this session's incoming channel. */
  frame(slab: Slab, start: number, end: number): void {
    try {
      if (this.state !== 'mapped') {
        this.decode(slab, start, end);
      } else if (quick.transfer(slab.view, start, end)) {
        const link = this.transferLink(quick.handle);
        link.onTransfer(quick.deliveryId, quick.settled, quick.more, start, slab, quick.payloadOffset, end);
      } else if (quick.accepted(slab.view, start, end)) {
        this.dispositions.onOutcome(quick.first, quick.last === ABSENT ? quick.first : quick.last, true, ACCEPTED);
      } else {
        this.decode(slab, start, end);
      }
    } catch (error) {
      if (!(error instanceof AmqpError) || error.scope !== 'session') throw error;
      void this.end(wireError(String(error.brokerCode ?? 'amqp:internal-error'), error.message), error);
    }
  }

  private decode(slab: Slab, start: number, end: number): void {
    const reader = new ByteReader(slab, start, end);
    const performative = readComposite(reader, kinds.performative);
    if (performative.kind === 'end') {
      this.send({ kind: 'end' });
      this.abandon(peerError(performative.error, 'session', this.carrier.dialect));
    } else if (performative.kind === 'begin' || performative.kind === 'open' || performative.kind === 'close') {
      this.events.connectionFrame(performative);
    } else if (this.state !== 'mapped') {
      // The peer sent this before it saw our end, so it no longer matters.
    } else if (performative.kind === 'transfer') {
      const { handle, deliveryId = ABSENT, settled = false, more = false } = performative;
      this.transferLink(handle).onTransfer(deliveryId, settled, more, performative, slab, reader.offset, end);
    } else if (performative.kind === 'flow') {
      this.onFlow(performative);
    } else if (performative.kind === 'disposition') {
      const { first, last = first, settled = false, state } = performative;
      if (performative.role === RECEIVER) this.dispositions.onOutcome(first, last, settled, state);
      else this.dispositions.onSenderState(first, last, settled, state);
    } else if (performative.kind === 'attach') {
      this.onAttach(performative);
    } else {
      const link = this.linkAt(performative.handle);
      delete this.byRemoteHandle[performative.handle];
      link.onDetach(performative);
      this.links.delete(link.handle);
    }
  }

  private linkAt(remoteHandle: number): LinkEndpoint {
    const link = this.byRemoteHandle[remoteHandle];
    if (link === undefined)
      throw breach('session', 'amqp:session:unattached-handle', `no link has handle ${remoteHandle}`);
    return link;
  }

  private transferLink(remoteHandle: number): LinkEndpoint {
    this.nextIncomingId = (this.nextIncomingId + 1) | 0;
    if (((this.nextIncomingId - this.advertisedAt) | 0) > WINDOW >> 1) this.sendFlow();
    return this.linkAt(remoteHandle);
  }

  private onAttach(attach: Composite<'attach'>): void {
    if (this.byRemoteHandle[attach.handle] !== undefined) {
      throw breach('connection', 'amqp:session:handle-in-use', `handle ${attach.handle} is in use`);
    }
    const key = `${!attach.role}${attach.name}`;
    const link = this.attaching.get(key);
    if (link === undefined) {
      this.events.attached(attach);
      return;
    }
    this.attaching.delete(key);
    this.byRemoteHandle[attach.handle] = link;
    link.onAttach(attach);
  }

  private onFlow(flow: Composite<'flow'>): void {
    const wasShut = this.remoteWindow <= 0;
    this.nextIncomingId = flow.nextOutgoingId | 0;
    this.isShutByPeer = flow.incomingWindow === 0;
    const onTheirWay = (this.nextOutgoingId - (flow.nextIncomingId ?? 0)) | 0;
    this.remoteWindow = Math.max(Math.min(flow.incomingWindow - Math.max(onTheirWay, 0), WINDOW), 0);
    if (flow.handle !== undefined) this.linkAt(flow.handle).onFlow(flow);
    else if (flow.echo) this.sendFlow();
    if (wasShut && this.remoteWindow > 0) this.resume();
  }

  /** The peer takes attaches in order, so only the oldest unanswered one can have caused the end and gets its error. */
  private endLinks(error: AmqpError): void {
    this.failure = collateral(error);
    this.remoteWindow = 0;
    this.begun.reject(error);
    this.events.ended(error);
    const [, ...laterAttaches] = this.attaching.values();
    for (const link of laterAttaches) link.onSessionEnd(this.failure);
    for (const link of this.links.values()) link.onSessionEnd(error);
  }
}
