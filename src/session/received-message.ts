import type { AnyMessage, MessageId } from '../codec/message.js';
import { plain, type Table, type Value } from '../codec/values.js';

/** A received message's own property that points at itself, so that even a spread copy can be sent on whole. */
export const ORIGINAL = Symbol('received message');

/** What the broker says of a delivery, as against what the publisher said. */
export interface Envelope {
  readonly redelivered: boolean;
  readonly deliveryCount: number;
  readonly exchange: string | undefined;
  readonly routingKey: string | undefined;
  readonly offset: number | undefined;
}

export function countIn(value: Value | undefined): number | undefined {
  return typeof value === 'number' ? value : undefined;
}

export function textIn(value: Value | undefined): string | undefined {
  return typeof value === 'string' ? value : undefined;
}

/** Nothing is decoded until it is read, so a getter may throw a `CODEC` error, which harms this message alone. */
export abstract class ReceivedMessage {
  /** @internal */
  readonly [ORIGINAL]: ReceivedMessage;
  private decoded: AnyMessage | undefined;
  private keptBody: Buffer | undefined;

  constructor() {
    this[ORIGINAL] = this;
    this.decoded = undefined;
    this.keptBody = undefined;
  }

  /** Valid for as long as it is held. A 1.0 value that is text or bytes gives those; any other, its encoding. */
  get body(): Buffer {
    this.keptBody ??= this.readBody();
    return this.keptBody;
  }

  /** @internal */
  abstract get envelope(): Envelope;

  /** @internal The same as in `envelope`, but cheap enough to read for every message. */
  abstract get isRedelivered(): boolean;

  protected abstract readBody(): Buffer;

  /** Every field but `body`, with exact wire types. */
  protected abstract decode(): AnyMessage;

  protected get fields(): AnyMessage {
    this.decoded ??= this.decode();
    return this.decoded;
  }

  /** The envelope stays readable when the properties are not. */
  protected readableFields(): AnyMessage {
    try {
      return this.fields;
    } catch {
      return {};
    }
  }

  get headers(): Table {
    return this.fields.headers ?? {};
  }
  get durable(): boolean {
    return this.fields.durable === true;
  }
  get messageId(): MessageId | undefined {
    return this.fields.messageId;
  }
  get correlationId(): MessageId | undefined {
    return this.fields.correlationId;
  }
  get contentType(): string | undefined {
    return this.fields.contentType;
  }
  get contentEncoding(): string | undefined {
    return this.fields.contentEncoding;
  }
  get replyTo(): string | undefined {
    return this.fields.replyTo;
  }
  get priority(): number | undefined {
    return this.fields.priority;
  }
  get ttl(): number | undefined {
    return this.fields.ttl;
  }
  get timestamp(): Date | undefined {
    return this.fields.timestamp;
  }
  get userId(): string | Uint8Array | undefined {
    return this.fields.userId;
  }
  get type(): string | undefined {
    return this.fields.type;
  }
  get appId(): string | undefined {
    return this.fields.appId;
  }
  get clusterId(): string | undefined {
    return this.fields.clusterId;
  }
  get to(): string | undefined {
    return this.fields.to;
  }
  get subject(): string | undefined {
    return this.fields.subject;
  }
  get groupId(): string | undefined {
    return this.fields.groupId;
  }
  get groupSequence(): number | undefined {
    return this.fields.groupSequence;
  }
  get replyToGroupId(): string | undefined {
    return this.fields.replyToGroupId;
  }
  get expiresAt(): Date | undefined {
    return this.fields.expiresAt;
  }
  get annotations(): Table | undefined {
    return this.fields.annotations;
  }
  get deliveryAnnotations(): Table | undefined {
    return this.fields.deliveryAnnotations;
  }
  get footer(): Table | undefined {
    return this.fields.footer;
  }
  get value(): Value | undefined {
    return this.fields.value === undefined ? undefined : plain(this.fields.value);
  }
  get sequence(): AnyMessage['sequence'] {
    return this.fields.sequence;
  }
  /** Set only when there are several data sections; `body` is then all of them joined. */
  get data(): AnyMessage['data'] {
    return this.fields.data;
  }

  /** A plain message, with only the fields that are set, that `send` would deliver unchanged. */
  toObject(): AnyMessage {
    const { fields } = this;
    const copy: Record<string, unknown> = {};
    for (const name in fields) {
      const value = fields[name as keyof AnyMessage];
      // Delivery annotations are for one hop only.
      if (value !== undefined && name !== 'deliveryAnnotations') copy[name] = value;
    }
    if (fields.value === undefined && fields.sequence === undefined && fields.data === undefined) copy.body = this.body;
    return copy;
  }

  /** @internal Forgets the decoded fields, and with them what a handler changed there. */
  restore(): void {
    this.decoded = undefined;
    this.keptBody = undefined;
  }

  toJSON(): AnyMessage {
    return this.toObject();
  }

  [Symbol.for('nodejs.util.inspect.custom')](): AnyMessage {
    return this.toObject();
  }
}

/** A received message, or a spread copy of one with changes, as a plain message. */
export function expandReceived(message: AnyMessage, original: ReceivedMessage): AnyMessage {
  const fields = original.toObject();
  if (message === original) return fields;
  const replacesBody = 'body' in message || 'value' in message || 'sequence' in message || 'data' in message;
  const noBody = { body: undefined, value: undefined, sequence: undefined, data: undefined };
  return { ...fields, ...(replacesBody ? noBody : {}), ...message };
}
