import type { AnyMessage } from '../../codec/message.js';
import type { Dialect, ManagementLinks, ManagementNode, Terminus } from '../../dialects/dialect.js';
import type { Topology } from '../../dialects/topology.js';
import { type AmqpError, unsupported } from '../../support/errors.js';
import { noop } from '../../support/waiting.js';
import type { ClientCarrier } from '../carrier.js';
import type {
  IncomingEvents,
  IncomingLink,
  IncomingSpec,
  Lost,
  OutgoingEvents,
  OutgoingLink,
  OutgoingSpec,
  ProtocolSession,
  Transaction,
} from '../links.js';
import { wireError } from './errors.js';
import { Incoming10 } from './incoming.js';
import { refuseLink } from './link-endpoint.js';
import { Management } from './management.js';
import { Outgoing10 } from './outgoing.js';
import { type Destination, openFollowing } from './redirects.js';
import { RequestLink } from './requests.js';
import { SessionEndpoint, type SessionEvents } from './session-endpoint.js';
import { Transactions10 } from './transactions.js';

/** What a session asks of its 1.0 connection, beside what it needs on either protocol. */
export interface Container extends Pick<SessionEvents, 'connectionFrame'> {
  /** Whether a redirect points to the peer that we are talking to. */
  isHere(destination: Destination): boolean;
}

/** A client's use of a session endpoint. */
export class Session10 implements ProtocolSession, ManagementLinks {
  readonly channel: number;
  readonly carrier: ClientCarrier;
  readonly dialect: Dialect;
  readonly endpoint: SessionEndpoint;
  /** The number that the frames of the peer carry. */
  remoteChannel: number | undefined = undefined;
  transactions: Transactions10 | undefined = undefined;
  private management: Management | undefined = undefined;
  private readonly isHere: Container['isHere'];
  private isClosing = false;

  constructor(carrier: ClientCarrier, channel: number, lost: Lost, { connectionFrame, isHere }: Container) {
    this.isHere = isHere;
    this.carrier = carrier;
    this.channel = channel;
    this.dialect = carrier.dialect;
    this.endpoint = new SessionEndpoint(carrier, channel, {
      connectionFrame,
      attached: (attach) => refuseLink(this.endpoint, attach, wireError('amqp:not-allowed', 'a client takes no links')),
      ended: (error) => {
        if (!this.isClosing) lost(error);
      },
    });
  }

  get topology(): Topology {
    const { management, locateQueue } = this.dialect;
    if (management !== undefined)
      return { ...management(this), ...(locateQueue && { locateQueue: (name) => locateQueue(this, name) }) };
    const broker = this.carrier.broker.product ?? 'this broker';
    throw unsupported(
      `${broker} has no way to declare, inspect or delete, or to replace a secret, over AMQP; most make a queue on its first use`,
      'session',
    );
  }

  open(): Promise<void> {
    return this.endpoint.begin();
  }

  openOutgoing(spec: OutgoingSpec, events: OutgoingEvents): Promise<OutgoingLink> {
    return openFollowing(this.isHere, (isRedirected) => {
      const ended: OutgoingEvents['ended'] = (error, sends) => isRedirected(error) || events.ended(error, sends);
      return new Outgoing10(this, spec, { ...events, ended });
    });
  }

  openIncoming(spec: IncomingSpec, events: IncomingEvents): Promise<IncomingLink> {
    return openFollowing(this.isHere, (isRedirected) => {
      const lost: Lost = (error) => isRedirected(error) || events.lost(error);
      return new Incoming10(this, spec, { ...events, lost, closed: () => isRedirected() || events.closed?.() });
    });
  }

  async beginTransactions(): Promise<Transaction> {
    if (this.dialect.lacks.includes('transactions'))
      throw unsupported(`${this.carrier.broker.product} has no transactions over AMQP 1.0`, 'session');
    this.transactions = new Transactions10(this.endpoint);
    await this.transactions.open();
    return this.transactions;
  }

  async request(node: ManagementNode, request: AnyMessage): Promise<AnyMessage> {
    if (this.management === undefined || this.management.failure !== undefined) {
      this.management = new Management(this.endpoint, node);
    }
    return this.management.request(request);
  }

  async probe(target: Terminus): Promise<void> {
    const link = new RequestLink(this.endpoint, noop);
    await link.attach({
      name: `probe-${crypto.randomUUID()}`,
      source: { kind: 'source' },
      target: { kind: 'target', ...target },
    });
    await link.detach();
  }

  resume(): void {
    this.endpoint.resume();
  }

  async close(): Promise<void> {
    this.isClosing = true;
    if (this.transactions !== undefined) await this.transactions.close();
    return this.endpoint.end();
  }

  abandon(error: AmqpError): void {
    this.endpoint.abandon(error);
  }
}
