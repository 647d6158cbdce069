import { ACCEPTED, TRANSFER_SIZE } from '../../codec/amqp10/unrolled.js';
import { writeMessage } from '../../codec/amqp10/write-message.js';
import { ByteWriter } from '../../codec/byte-writer.js';
import type { AnyMessage } from '../../codec/message.js';
import { Slab } from '../../codec/slab.js';
import type { ManagementNode } from '../../dialects/dialect.js';
import { AmqpError, asAmqpError } from '../../support/errors.js';
import { Pending } from '../../support/waiting.js';
import { peerError } from './errors.js';
import { Message10 } from './message.js';
import { OUTCOMES, SETTLED, UNSETTLED } from './outgoing.js';
import { ReceiverEndpoint } from './receiver-endpoint.js';
import { RequestLink } from './requests.js';
import type { SessionEndpoint } from './session-endpoint.js';

const REPLY_CREDIT = 100;

/** A pair of links to a management node, with requests going out on one and their replies coming in on the other. */
export class Management {
  failure: AmqpError | undefined = undefined;
  private readonly session: SessionEndpoint;
  private readonly node: ManagementNode;
  private readonly requests: RequestLink;
  private readonly replies: ReceiverEndpoint;
  /** Resolves to the address for replies, if they have one of their own. */
  private readonly attached: Promise<string | undefined>;
  private readonly awaited = new Map<string, Pending<AnyMessage>>();
  private readonly maxRequestSize: number;
  private sent = 0;

  constructor(session: SessionEndpoint, node: ManagementNode) {
    this.session = session;
    this.node = node;
    this.maxRequestSize = session.carrier.frameSize - TRANSFER_SIZE;
    this.requests = new RequestLink(session, (error) => this.fail(error));
    this.replies = new ReceiverEndpoint(session, {
      message: (slab, start, end, receipt) => {
        this.replies.settle(receipt, ACCEPTED);
        this.answer(new Message10(slab, start, end, session.carrier.dialect));
      },
      creditChanged: () => {},
      stopped: (error) => this.fail(error),
    });
    this.attached = node.isPaired ? this.attachPair(node.address) : this.attachWithReplyQueue(node.address);
  }

  async request(fields: AnyMessage): Promise<AnyMessage> {
    const replyTo = await this.attached;
    const messageId = String(++this.sent);
    const request = { messageId, durable: false, replyTo, ...fields };
    // In memory of its own, as it may hold a token.
    const writer = new ByteWriter(Slab.allocate(256));
    writeMessage(writer, request, fields.to);
    const payload = writer.slab.slice(0, writer.offset);
    if (payload.length > this.maxRequestSize) {
      const message = `a management request must fit one frame, and takes ${payload.length} bytes; raise frameSize`;
      throw new AmqpError('LIMIT_EXCEEDED', 'session', message);
    }
    const pending = new Pending<AnyMessage>();
    this.awaited.set(messageId, pending);
    // A reply that finds no credit ends the session.
    if (this.replies.credit < REPLY_CREDIT / 2) this.replies.grant(REPLY_CREDIT);
    const outcome = await this.requests.send(payload, this.node.isPaired);
    if (outcome?.kind !== 'rejected') return pending.promise;
    this.awaited.delete(messageId);
    const cause = peerError(outcome.error, 'message', this.session.carrier.dialect);
    throw new AmqpError(cause.code, 'message', `the broker rejected the request: ${cause.brokerText}`, { cause });
  }

  private async attachPair(address: string): Promise<undefined> {
    const fields = {
      name: `management-${crypto.randomUUID()}`,
      sndSettleMode: SETTLED,
      rcvSettleMode: 0,
      source: { kind: 'source', address, expiryPolicy: 'link-detach' },
      target: { kind: 'target', address, expiryPolicy: 'link-detach' },
      properties: { paired: true },
    } as const;
    await this.requests.attach(fields);
    await this.replies.attach(fields);
  }

  /** Requests go unsettled, as such a node answers one that it refuses only with a rejection. */
  private async attachWithReplyQueue(address: string): Promise<string | undefined> {
    const name = `management-${crypto.randomUUID()}`;
    await this.requests.attach({
      name: `${name}-requests`,
      sndSettleMode: UNSETTLED,
      source: { kind: 'source', outcomes: OUTCOMES },
      target: { kind: 'target', address },
    });
    const { source } = await this.replies.attach({
      name: `${name}-replies`,
      sndSettleMode: SETTLED,
      source: { kind: 'source', dynamic: true, expiryPolicy: 'link-detach', capabilities: ['temporary-queue'] },
      target: { kind: 'target' },
    });
    return source?.address;
  }

  private answer(message: Message10): void {
    try {
      const reply = message.readFields();
      const id = String(reply.correlationId);
      this.awaited.get(id)?.resolve(reply);
      this.awaited.delete(id);
    } catch (error) {
      this.fail(asAmqpError(error, 'CODEC', 'link'));
    }
  }

  private fail(error: AmqpError): void {
    if (this.failure !== undefined) return;
    this.failure = error;
    for (const pending of this.awaited.values()) pending.reject(error);
    void this.requests.detach();
    if (this.replies.state === 'attached') void this.replies.detach();
  }
}
