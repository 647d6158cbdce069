/** For a broker that reads `expiration` as the time at which a message expires. Users still give and get a `ttl`. */
import type { AnyMessage, Faults } from '../../codec/message.js';
import type { EncodedMessage, Envelope } from '../encoded-message.js';

export function withDeadline(message: AnyMessage): AnyMessage {
  const { ttl } = message;
  // A ttl that is not valid is left for the codec to refuse.
  const isValid = (typeof ttl === 'bigint' || Number.isSafeInteger(ttl)) && Number(ttl) >= 0;
  return isValid ? { ...message, ttl: Date.now() + Number(ttl) } : message;
}

/** Its `ttl` is the time that was left when it arrived. */
export class MessageWithDeadline implements EncodedMessage {
  private readonly message: EncodedMessage;
  private readonly arrivedAt = Date.now();

  constructor(message: EncodedMessage) {
    this.message = message;
  }

  get isRedelivered(): boolean {
    return this.message.isRedelivered;
  }

  get envelope(): Envelope {
    return this.message.envelope;
  }

  readBody(): Buffer {
    return this.message.readBody();
  }

  readFields(): AnyMessage {
    return this.withTimeLeft(this.message.readFields());
  }

  readDamagedFields(faults: Faults): AnyMessage {
    return this.withTimeLeft(this.message.readDamagedFields(faults));
  }

  private withTimeLeft(fields: AnyMessage): AnyMessage {
    // Zero means never.
    fields.ttl = fields.ttl ? Math.max(fields.ttl - this.arrivedAt, 0) : undefined;
    return fields;
  }
}
