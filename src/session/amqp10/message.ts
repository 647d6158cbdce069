import { readComposite, readDescriptor, readFieldValues } from '../../codec/amqp10/composite.js';
import { type Composite, composites } from '../../codec/amqp10/definitions.js';
import { readDamagedMessage } from '../../codec/amqp10/read-damaged-message.js';
import { findPlainBody, readBody, readMessage } from '../../codec/amqp10/read-message.js';
import { ByteReader } from '../../codec/byte-reader.js';
import type { AnyMessage, Faults } from '../../codec/message.js';
import { nameOf } from '../../codec/names.js';
import type { Slab } from '../../codec/slab.js';
import type { Value } from '../../codec/values.js';
import type { DeliveryFacts, Dialect } from '../../dialects/dialect.js';
import { countIn, type EncodedMessage, type Envelope, readableFields } from '../encoded-message.js';

type HeaderFields = [
  durable?: boolean,
  priority?: number,
  ttl?: number,
  firstAcquirer?: boolean,
  deliveryCount?: number,
];

/** A transfer, or where it lies in the slab before its payload, if the quick reader has passed over it. */
export type TransferRef = Composite<'transfer'> | number;

export function readTransfer(transfer: TransferRef, slab: Slab, payloadStart: number): Composite<'transfer'> {
  if (typeof transfer !== 'number') return transfer;
  return readComposite(new ByteReader(slab, transfer, payloadStart), ['transfer']);
}

function nameIn(value: Value | undefined): string | undefined {
  return typeof value === 'string' || Buffer.isBuffer(value) ? nameOf(value) : undefined;
}

/** Where a transfer's payload lies. Nothing is decoded until it is asked for. */
export class Message10 implements EncodedMessage {
  private readonly slab: Slab;
  private readonly start: number;
  private readonly end: number;
  private readonly dialect: Dialect;
  private readonly firstTransfer: TransferRef | undefined;

  constructor(slab: Slab, start: number, end: number, dialect: Dialect, firstTransfer?: TransferRef) {
    this.slab = slab;
    this.start = start;
    this.end = end;
    this.dialect = dialect;
    this.firstTransfer = firstTransfer;
  }

  get transfer(): Composite<'transfer'> | undefined {
    return this.firstTransfer === undefined ? undefined : readTransfer(this.firstTransfer, this.slab, this.start);
  }

  get isRedelivered(): boolean {
    const [, , , firstAcquirer = false, deliveryCount = 0] = this.readHeader();
    return deliveryCount > 0 || (this.dialect.marksFirstDelivery && !firstAcquirer);
  }

  get envelope(): Envelope {
    const [, , , , deliveryCount = 0] = this.readHeader();
    const fields = readableFields(this);
    const { deliveryFacts } = this.dialect;
    // Where the broker adds no annotations, each one is the sender's.
    const fact = (name: keyof DeliveryFacts): Value | undefined => {
      const key = deliveryFacts?.[name];
      return key === undefined ? undefined : fields.annotations?.[key];
    };
    return {
      failedAttempts: deliveryCount,
      countHeader: countIn(fact('deliveryCount')),
      offsetHeader: countIn(fact('offset')),
      exchange: nameIn(fact('exchange')),
      routingKey: nameIn(fact('routingKey') ?? fields.subject),
    };
  }

  readBody(): Buffer {
    const { slab, start, end } = this;
    const bodyStart = findPlainBody(slab.view, start, end);
    return bodyStart < 0 ? readBody(slab, start, end) : slab.keep(bodyStart, end);
  }

  readFields(): AnyMessage {
    return readMessage(new ByteReader(this.slab, this.start, this.end));
  }

  readDamagedFields(faults: Faults): AnyMessage {
    return readDamagedMessage(this.slab, this.start, this.end, faults);
  }

  private readHeader(): HeaderFields {
    const reader = new ByteReader(this.slab, this.start, this.end);
    const { code, layout } = composites.header;
    try {
      return readDescriptor(reader) === code ? (readFieldValues(reader, 'header', layout) as HeaderFields) : [];
    } catch {
      return [];
    }
  }
}
