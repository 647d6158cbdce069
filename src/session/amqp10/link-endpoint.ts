import { type Composite, RECEIVER } from '../../codec/amqp10/definitions.js';
import type { Slab } from '../../codec/slab.js';
import { AmqpError, closedError } from '../../support/errors.js';
import { Pending } from '../../support/waiting.js';
import { breach, peerError, type WireError, wireError } from './errors.js';
import type { TransferRef } from './message.js';
import type { SessionEndpoint } from './session-endpoint.js';

export type Attach = Composite<'attach'>;
export type AttachFields = Omit<Attach, 'kind' | 'handle' | 'role'>;

/** One end of a link: attaching and detaching, which are the same for both roles. */
export abstract class LinkEndpoint {
  readonly session: SessionEndpoint;
  handle = 0;
  state: 'attaching' | 'attached' | 'detaching' | 'detached' = 'attaching';
  /** The peer's attach. */
  remote: Attach | undefined = undefined;
  /** Its terminus is to outlive it, as a durable subscription's does. Only a closing detach ends that. */
  isDurable = false;
  protected abstract readonly role: boolean;
  private readonly attached = new Pending<Attach>();
  private readonly detached = new Pending();
  private wantsTerminus = false;

  constructor(session: SessionEndpoint) {
    this.session = session;
  }

  /** Resolves to the peer's attach, or rejects with its refusal. With `remote`, this is the answer to the peer's. */
  attach(fields: AttachFields, remote?: Attach): Promise<Attach> {
    const initialDeliveryCount = this.role === RECEIVER ? undefined : 0;
    this.handle = this.session.attach(
      this,
      { kind: 'attach', role: this.role, initialDeliveryCount, ...fields },
      remote,
    );
    this.wantsTerminus = remote === undefined;
    if (remote !== undefined) this.onAttach(remote);
    return this.attached.promise;
  }

  /** Resolves once the peer has detached too. With `closed` false, a durable terminus outlives the link. */
  detach(error?: WireError, reason: AmqpError = closedError('link'), closed = !this.isDurable): Promise<void> {
    if (this.isLive) {
      this.session.send({ kind: 'detach', handle: this.handle, closed, error });
      this.leave('detaching', reason);
    }
    return this.detached.promise;
  }

  onAttach(remote: Attach): void {
    this.remote = remote;
    // A peer refuses by leaving its terminus out, and gives its reason in the detach that follows.
    const terminus = this.role === RECEIVER ? remote.source : remote.target;
    if (this.state !== 'attaching' || (this.wantsTerminus && terminus === undefined)) return;
    if (remote.incompleteUnsettled) {
      const why = 'the peer wants to resume deliveries from an earlier link of this name, which we do not keep';
      void this.detach(wireError('amqp:not-implemented', why), new AmqpError('UNSUPPORTED', 'link', why));
      return;
    }
    this.state = 'attached';
    this.started(remote);
    this.attached.resolve(remote);
  }

  onDetach({ closed, error }: Composite<'detach'>): void {
    if (this.isLive) this.session.send({ kind: 'detach', handle: this.handle, closed });
    this.onSessionEnd(peerError(error, 'link', this.session.carrier.dialect));
  }

  onSessionEnd(error: AmqpError): void {
    this.leave('detached', error);
    this.detached.resolve();
  }

  /** A transfer that has not been decoded holds nothing of note beside the other arguments. */
  onTransfer(
    _deliveryId: number,
    _settled: boolean,
    _more: boolean,
    _transfer: TransferRef,
    _slab: Slab,
    _start: number,
    _end: number,
  ): void {
    throw breach('session', 'amqp:session:errant-link', 'it sent a transfer on a link on which it receives');
  }

  /** The session's window or the socket may have room again. */
  resume(): void {}

  abstract onFlow(flow: Composite<'flow'>): void;

  protected abstract started(remote: Attach): void;

  /** Once, however the link ends. */
  protected abstract stopped(error: AmqpError): void;

  private get isLive(): boolean {
    return this.state === 'attaching' || this.state === 'attached';
  }

  private leave(state: 'detaching' | 'detached', error: AmqpError): void {
    const wasLive = this.isLive;
    this.state = state;
    if (!wasLive) return;
    this.attached.reject(error);
    this.stopped(error);
  }
}

/** A refused link is remembered until the peer detaches it too. */
const MOST_REFUSALS = 4096;
const refusals = new WeakMap<SessionEndpoint, Set<LinkEndpoint>>();

/** The answer to an attach that is not wanted. */
export function refuseLink(session: SessionEndpoint, remote: Attach, error: WireError): void {
  const lingering = refusals.get(session) ?? new Set();
  if (lingering.size >= MOST_REFUSALS) {
    throw breach('session', 'amqp:resource-limit-exceeded', `it has not detached ${MOST_REFUSALS} refused links`);
  }
  const link = new (class extends LinkEndpoint {
    protected readonly role = !remote.role;
    onFlow(): void {}
    override onTransfer(): void {}
    protected started(): void {}
    protected stopped(): void {}
  })(session);
  void link.attach({ name: remote.name }, remote);
  refusals.set(session, lingering.add(link));
  void link.detach(error).then(() => lingering.delete(link));
}
