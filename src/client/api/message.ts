import type { AnyMessage, MessageId, ReceivedFields } from '../../codec/message.js';
import type { Table, Value } from '../../codec/values.js';
import type { AmqpError } from '../../support/errors.js';

/** A message as a consumer gets it. It can be spread, logged, compared and sent on like a plain object. */
export interface ReceivedMessage {
  /** Valid for as long as it is held. A 1.0 value that is text or bytes gives those; any other, its encoding. */
  readonly body: Buffer;
  readonly headers: Table;
  readonly durable: boolean;
  readonly messageId?: MessageId;
  readonly correlationId?: MessageId;
  // Each of the text fields is bytes if its sender did not use UTF-8.
  readonly contentType?: string | Buffer;
  readonly contentEncoding?: string | Buffer;
  readonly replyTo?: string | Buffer;
  readonly priority?: number;
  readonly ttl?: number;
  readonly timestamp?: Date;
  readonly userId?: string | Buffer;
  readonly type?: string | Buffer;
  readonly appId?: string | Buffer;
  readonly clusterId?: string | Buffer;
  readonly to?: string | Buffer;
  readonly subject?: string | Buffer;
  readonly groupId?: string | Buffer;
  readonly groupSequence?: number;
  readonly replyToGroupId?: string | Buffer;
  readonly expiresAt?: Date;
  readonly annotations?: Table;
  /** For this hop only, so neither a spread nor `toObject` has them. */
  readonly deliveryAnnotations?: Table;
  readonly footer?: Table;
  readonly value?: Value;
  readonly sequence?: AnyMessage['sequence'];
  /** Set only when there are several data sections; `body` is then all of them joined. */
  readonly data?: AnyMessage['data'];

  /**
   * A plain message, with only the fields that are set, that `send` would deliver unchanged. It throws if a field is
   * malformed; or, given `onMalformed`, tells that and leaves the field out.
   */
  toObject(onMalformed?: (field: string, error: AmqpError) => void): ReceivedFields;
}
