import { ReceivedMessage } from '../../client/received-message.js';
import { ACCEPTED, TRANSFER_SIZE } from '../../codec/amqp10/unrolled.js';
import { writeMessage } from '../../codec/amqp10/write-message.js';
import { encodeWith } from '../../codec/byte-writer.js';
import type { Value } from '../../codec/values.js';
import { AmqpError, asAmqpError, type ErrorCode } from '../../support/errors.js';
import { Pending } from '../../support/waiting.js';
import { refusal } from '../refusals.js';
import { Message10 } from './message.js';
import { SETTLED } from './outgoing.js';
import { ReceiverEndpoint } from './receiver-endpoint.js';
import { RequestLink } from './requests.js';
import type { SessionEndpoint } from './session-endpoint.js';

export const TOKEN_PATH = '/auth/tokens';
const NODE = '/management';
const REPLY_CREDIT = 100;

const codes: Record<number, ErrorCode> = {
  403: 'ACCESS_REFUSED',
  404: 'NOT_FOUND',
  400: 'PRECONDITION_FAILED',
  409: 'PRECONDITION_FAILED',
  501: 'UNSUPPORTED',
};

/** Its statuses are coarser than 0-9-1's reply codes, and its words tell the rest. */
function codeOf(status: number, text: string): ErrorCode {
  if (/^no (queue|exchange) '/.test(text)) return 'NOT_FOUND';
  if (/^cannot obtain exclusive access/.test(text)) return 'RESOURCE_LOCKED';
  return codes[status] ?? 'CLOSED_BY_PEER';
}

/** RabbitMQ's management node: HTTP-like requests over a pair of links. */
export class Management {
  failure: AmqpError | undefined = undefined;
  private readonly requests: RequestLink;
  private readonly replies: ReceiverEndpoint;
  private readonly attached: Promise<unknown>;
  private readonly awaited = new Map<string, Pending<ReceivedMessage>>();
  private readonly maxRequestSize: number;
  private sent = 0;

  constructor(session: SessionEndpoint) {
    this.maxRequestSize = session.carrier.frameSize - TRANSFER_SIZE;
    this.requests = new RequestLink(session, (error) => this.fail(error));
    this.replies = new ReceiverEndpoint(session, {
      message: (slab, start, end, receipt) => {
        this.replies.settle(receipt, ACCEPTED);
        this.answer(new ReceivedMessage(new Message10(slab, start, end, false)));
      },
      creditChanged: () => {},
      stopped: (error) => this.fail(error),
    });
    const fields = {
      name: 'management-link-pair',
      sndSettleMode: SETTLED,
      rcvSettleMode: 0,
      source: { kind: 'source', address: NODE, expiryPolicy: 'link-detach' },
      target: { kind: 'target', address: NODE, expiryPolicy: 'link-detach' },
      properties: { paired: true },
    } as const;
    this.attached = this.requests.attach(fields).then(() => this.replies.attach(fields));
  }

  /** Resolves to the reply's body. */
  async request(
    verb: 'GET' | 'PUT' | 'POST' | 'DELETE',
    path: string,
    value: Value = null,
  ): Promise<Value | undefined> {
    await this.attached;
    const messageId = String(++this.sent);
    const request = { messageId, subject: verb, replyTo: '$me', value, durable: false };
    const payload = encodeWith((writer) => writeMessage(writer, request, path), undefined);
    if (payload.length > this.maxRequestSize) {
      const message = `a management request must fit one frame, and takes ${payload.length} bytes; raise frameSize`;
      throw new AmqpError('LIMIT_EXCEEDED', 'session', message);
    }
    const pending = new Pending<ReceivedMessage>();
    this.awaited.set(messageId, pending);
    // A reply that finds no credit ends the session.
    if (this.replies.credit < REPLY_CREDIT / 2) this.replies.grant(REPLY_CREDIT);
    await this.requests.send(payload, true);
    const reply = await pending.promise;
    const status = Number(reply.subject);
    if (status >= 200 && status < 300) return reply.value;
    const text = typeof reply.value === 'string' ? reply.value : '';
    throw refusal(codeOf(status, text), 'session', status, text, undefined, 'refused');
  }

  private answer(reply: ReceivedMessage): void {
    try {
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
