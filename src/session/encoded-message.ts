import type { Composite, Outcome } from '../codec/amqp10/definitions.js';
import type { AnyMessage, Faults } from '../codec/message.js';
import type { Value } from '../codec/values.js';

/** What comes with a delivery. The two headers may be the sender's, so `Delivery` decides how far to believe them. */
export interface Envelope {
  readonly exchange: string | undefined;
  readonly routingKey: string | undefined;
  /** 1.0: the delivery count in the message's header section. */
  readonly failedAttempts: number;
  /** `x-delivery-count`, which a quorum queue sets on redeliveries. */
  readonly countHeader: number | undefined;
  /** `x-stream-offset`, which a stream sets. */
  readonly offsetHeader: number | undefined;
}

/** A message where it lies in the bytes that were read. Each protocol has its own; users get a `ReceivedMessage`. */
export interface EncodedMessage {
  /** Cheap enough to read for every message, which `envelope` is not. */
  readonly isRedelivered: boolean;
  readonly envelope: Envelope;
  /** 1.0: the transfer that began the delivery. */
  readonly transfer?: Composite<'transfer'> | undefined;
  /** 1.0, in settle mode `second`: the outcome with which the sender settles. */
  readonly answer?: Promise<Outcome | undefined>;
  /** Throws a `CODEC` error if there is no finding it. */
  readBody(): Buffer;
  /** Every field but `body`, with exact wire types. Throws a `CODEC` error if any is malformed. */
  readFields(): AnyMessage;
  /** After `readFields` has thrown: the fields that can be read, with the others noted in `faults`. */
  readDamagedFields(faults: Faults): AnyMessage;
}

export function readableFields(message: EncodedMessage): AnyMessage {
  try {
    return message.readFields();
  } catch {
    return message.readDamagedFields(new Map());
  }
}

export function countIn(value: Value | undefined): number | undefined {
  return Number.isSafeInteger(value) && (value as number) >= 0 ? (value as number) : undefined;
}
