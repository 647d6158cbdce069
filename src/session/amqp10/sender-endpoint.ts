import { writeComposite } from '../../codec/amqp10/composite.js';
import { type Composite, type DeliveryState, SENDER } from '../../codec/amqp10/definitions.js';
import { AMQP_FRAME, beginFrame, endFrame } from '../../codec/amqp10/frames.js';
import { beginTransfer, TRANSFER_SIZE } from '../../codec/amqp10/unrolled.js';
import type { AmqpError } from '../../support/errors.js';
import type { Output } from '../carrier.js';
import { LinkEndpoint } from './link-endpoint.js';
import type { SessionEndpoint } from './session-endpoint.js';

/** The caller's record of a message that awaits its outcome. `owner` is for the endpoint to use. */
export interface Sent {
  owner: unknown;
}

export interface SenderEvents<T extends Sent> {
  /** Credit or room has come. Send what there is now: on a drain, the credit that is left is given up. */
  resumed(): void;
  outcome(sent: T, state: DeliveryState | undefined): void;
  stopped(error: AmqpError, unsettled: T[]): void;
}

/** A message that is partly written. */
interface Unfinished {
  payload: Uint8Array;
  /** What follows `payload`. */
  tail: Uint8Array;
  written: number;
  number: number;
  sent: Sent | undefined;
  state: DeliveryState | undefined;
}

/** The sending end of a link: credit, and cutting messages into frames within the session's window. */
export class SenderEndpoint<T extends Sent = Sent> extends LinkEndpoint {
  readonly events: SenderEvents<T>;
  credit = 0;
  /** Any but 0 must be sent with `transfer`. */
  messageFormat = 0;
  unfinished: Unfinished | undefined = undefined;
  protected readonly role = SENDER;
  private readonly output: Output;
  private readonly frameSize: number;
  private deliveryCount = 0;

  constructor(session: SessionEndpoint, events: SenderEvents<T>) {
    super(session);
    this.events = events;
    this.output = session.carrier.output;
    this.frameSize = session.carrier.frameSize;
  }

  /** Whether the peer will take a message now. Every way of sending needs this. */
  get hasCredit(): boolean {
    return this.credit > 0 && this.session.remoteWindow > 0 && this.unfinished === undefined;
  }

  /** Starts a transfer, whose payload the caller writes to the output. Pass the result to `finishTransfer`. */
  startTransfer(settled: boolean): number {
    const { session } = this;
    return beginTransfer(this.output, session.channel, this.handle, session.dispositions.nextDelivery, settled, false);
  }

  /** Leave `sent` out for a message that is sent settled. */
  finishTransfer(start: number, sent: T | undefined): void {
    const { output } = this;
    if (output.offset - start > this.frameSize) {
      const payload = output.cut(start + TRANSFER_SIZE);
      output.offset = start;
      this.transfer(payload, sent);
      return;
    }
    endFrame(output, start);
    this.count(sent);
    this.session.transferSent();
    output.commit();
  }

  /** Sends an encoded message of any size. `payload` is kept until `unfinished` is clear, and `tail` only for this call. */
  transfer(payload: Uint8Array, sent: T | undefined, state?: DeliveryState, tail: Uint8Array = NO_TAIL): void {
    const message = { payload, tail, written: 0, number: this.count(sent), sent, state };
    this.unfinished = message;
    this.writeFrames(message);
    if (this.unfinished === message) message.tail = Buffer.from(tail);
  }

  /** Tells the peer to discard the unfinished message, once the window lets us. */
  abort(): void {
    const unfinished = this.unfinished as Unfinished;
    this.session.dispositions.sent.take(unfinished.number);
    unfinished.payload = ABORTED;
    unfinished.tail = NO_TAIL;
    unfinished.sent = undefined;
    this.writeFrames(unfinished);
  }

  override resume(): void {
    if (this.unfinished !== undefined) this.writeFrames(this.unfinished);
    if (this.state === 'attached') this.events.resumed();
  }

  onFlow(flow: Composite<'flow'>): void {
    if (this.state !== 'attached') return;
    if (flow.linkCredit !== undefined) {
      const onTheirWay = (this.deliveryCount - (flow.deliveryCount ?? 0)) | 0;
      this.credit = Math.max(Math.min(flow.linkCredit - onTheirWay, 0x7fff_ffff), 0);
    }
    this.resume();
    if (flow.drain) {
      this.deliveryCount = (this.deliveryCount + this.credit) | 0;
      this.credit = 0;
    }
    if ((flow.drain || flow.echo) && this.state === 'attached') {
      const { handle, credit: linkCredit } = this;
      this.session.sendFlow({ handle, deliveryCount: this.deliveryCount >>> 0, linkCredit, drain: flow.drain });
    }
  }

  protected started(): void {}

  protected stopped(error: AmqpError): void {
    this.credit = 0;
    this.unfinished = undefined;
    const unsettled = this.session.dispositions.sent.takeWhere((sent) => sent.owner === this);
    this.events.stopped(
      error,
      unsettled.map(([, sent]) => sent as T),
    );
  }

  /** Spends credit on a new delivery, and returns its number. */
  private count(sent: T | undefined): number {
    const { dispositions } = this.session;
    const number = dispositions.nextDelivery++;
    this.credit--;
    this.deliveryCount = (this.deliveryCount + 1) | 0;
    if (sent !== undefined) {
      sent.owner = this;
      dispositions.sent.put(number, sent);
    }
    return number;
  }

  private writeFrames(message: Unfinished): void {
    const { output, session } = this;
    const { payload, tail } = message;
    const size = payload.length + tail.length;
    // The first frame is never held back: delivery ids must reach the peer in order.
    while (this.unfinished === message && session.remoteWindow > 0 && (message.written === 0 || !output.full)) {
      const start = output.offset;
      this.writePerformative(message, true);
      const end = Math.min(message.written + this.frameSize - (output.offset - start), size);
      if (end === size) {
        output.offset = start;
        this.writePerformative(message, false);
        this.unfinished = undefined;
      }
      writePart(output, payload, message.written, end);
      writePart(output, tail, message.written - payload.length, end - payload.length);
      message.written = end;
      endFrame(output, start);
      session.transferSent();
      output.commit();
    }
  }

  private writePerformative({ number, sent, state, payload }: Unfinished, more: boolean): void {
    const { output, handle, messageFormat } = this;
    const settled = sent === undefined;
    if (state === undefined && payload !== ABORTED && messageFormat === 0) {
      beginTransfer(output, this.session.channel, handle, number, settled, more);
      return;
    }
    const deliveryId = number >>> 0;
    const deliveryTag = Buffer.alloc(4);
    deliveryTag.writeUInt32BE(deliveryId);
    beginFrame(output, AMQP_FRAME, this.session.channel);
    const aborted = payload === ABORTED || undefined;
    writeComposite(output, {
      kind: 'transfer',
      handle,
      deliveryId,
      deliveryTag,
      messageFormat,
      settled,
      more,
      state,
      aborted,
    });
  }
}

/** Writes as much of the range as lies within `bytes`. */
function writePart(output: Output, bytes: Uint8Array, from: number, to: number): void {
  if (from >= bytes.length || to <= 0) return;
  output.raw(from <= 0 && to >= bytes.length ? bytes : bytes.subarray(Math.max(from, 0), to));
}

const NO_TAIL = new Uint8Array(0);
/** Stands in for the payload of a message that is to be aborted. */
const ABORTED = new Uint8Array(0);
