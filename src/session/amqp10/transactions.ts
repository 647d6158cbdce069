import { writeComposite, writeDescriptor } from '../../codec/amqp10/composite.js';
import { type Composite, type DeliveryState, valueSections } from '../../codec/amqp10/definitions.js';
import { ACCEPTED } from '../../codec/amqp10/unrolled.js';
import { encodeWith } from '../../codec/byte-writer.js';
import { AmqpError, causedBy, protocolViolation } from '../../support/errors.js';
import { noop } from '../../support/waiting.js';
import type { Transaction } from '../links.js';
import { peerError } from './errors.js';
import { UNSETTLED } from './outgoing.js';
import type { ReceiverEndpoint } from './receiver-endpoint.js';
import { RequestLink } from './requests.js';
import type { SessionEndpoint } from './session-endpoint.js';

/** Local transactions, one after another, through the broker's coordinator. */
export class Transactions10 implements Transaction {
  /** Between one transaction and the next, when sends and accepts must wait. */
  isEnding = true;
  private readonly session: SessionEndpoint;
  private readonly coordinator: RequestLink;
  private readonly heldAccepts = new Map<number, () => void>();
  /** The links that have accepted something in this transaction, each with its detach if that is waiting. */
  private readonly enlisted = new Map<ReceiverEndpoint, () => unknown>();
  private txnId: Uint8Array = new Uint8Array(0);
  private last: Promise<unknown> = Promise.resolve();

  constructor(session: SessionEndpoint) {
    this.session = session;
    // Without its coordinator the session would only half work.
    this.coordinator = new RequestLink(session, (error) => void session.end(undefined, error));
  }

  async open(): Promise<void> {
    await this.coordinator.attach({
      name: `coordinator-${crypto.randomUUID()}`,
      sndSettleMode: UNSETTLED,
      source: { kind: 'source', outcomes: ['amqp:accepted:list', 'amqp:rejected:list'] },
      target: { kind: 'coordinator', capabilities: ['amqp:local-transactions'] },
    });
    await this.declare();
  }

  /** The state that puts a transfer in the present transaction. */
  enlist(): DeliveryState {
    return { kind: 'transactional-state', txnId: this.txnId };
  }

  holds(receipt: number): boolean {
    return this.heldAccepts.has(receipt);
  }

  accept(receiver: ReceiverEndpoint, receipt: number, afterwards: () => void): void {
    const accept = (): void => {
      if (!receiver.holds(receipt)) return;
      if (!this.enlisted.has(receiver)) this.enlisted.set(receiver, noop);
      receiver.settle(receipt, { kind: 'transactional-state', txnId: this.txnId, outcome: ACCEPTED });
      afterwards();
    };
    if (this.isEnding) this.heldAccepts.set(receipt, accept);
    else accept();
  }

  /** If accepts are waiting for the next transaction, resolves when they have joined it. */
  get enlisting(): Promise<unknown> | undefined {
    return this.heldAccepts.size > 0 ? this.last : undefined;
  }

  /** ActiveMQ would undo a detached link's accepts and still commit, so its detach waits for the transaction's end. */
  postpones(receiver: ReceiverEndpoint, detach: () => unknown): boolean {
    if (!this.enlisted.has(receiver)) return false;
    this.enlisted.set(receiver, detach);
    return true;
  }

  commit(): Promise<void> {
    return this.end(false);
  }

  rollback(): Promise<void> {
    return this.end(true);
  }

  /** Artemis keeps a transaction, and the messages that it accepted, until the connection ends unless told. */
  async close(): Promise<void> {
    if (this.isEnding) await this.last;
    if (this.isEnding) return;
    await this.discharge(true).catch(noop);
  }

  private end(fail: boolean): Promise<void> {
    const ended = this.last.then(async () => {
      const outcome = await this.discharge(fail);
      // The outcome stands whether or not another transaction can be had.
      await this.declare().catch((error: AmqpError) => void this.session.end(undefined, error));
      if (outcome?.kind === 'accepted') return;
      const cause = peerError(
        outcome?.kind === 'rejected' ? outcome.error : undefined,
        'session',
        this.session.carrier.dialect,
      );
      const { brokerCode, brokerText, info } = cause;
      throw new AmqpError(
        'ROLLED_BACK',
        'session',
        `the broker rolled the transaction back: ${brokerText ?? brokerCode ?? 'it gave no reason'}`,
        {
          brokerCode,
          brokerText,
          info,
        },
      );
    });
    this.last = ended.catch(noop);
    return ended;
  }

  private async discharge(fail: boolean): Promise<DeliveryState | undefined> {
    this.isEnding = true;
    const outcome = await this.control({ kind: 'discharge', txnId: this.txnId, fail });
    for (const detach of this.enlisted.values()) detach();
    this.enlisted.clear();
    return outcome;
  }

  private async declare(): Promise<void> {
    const outcome = await this.control({ kind: 'declare' });
    if (outcome?.kind === 'rejected') {
      throw causedBy(
        peerError(outcome.error, 'session', this.session.carrier.dialect),
        'NOT_ALLOWED',
        'session',
        'no transaction could be begun',
      );
    }
    if (outcome?.kind !== 'declared') throw protocolViolation('it answered a declare with no transaction', 'session');
    this.txnId = outcome.txnId;
    this.isEnding = false;
    for (const accept of this.heldAccepts.values()) accept();
    this.heldAccepts.clear();
    this.session.resume();
  }

  private control(command: Composite<'declare' | 'discharge'>): Promise<DeliveryState | undefined> {
    const payload = encodeWith((writer) => {
      writeDescriptor(writer, valueSections['amqp-value'].code);
      writeComposite(writer, command);
    }, undefined);
    return this.coordinator.send(payload, false);
  }
}
