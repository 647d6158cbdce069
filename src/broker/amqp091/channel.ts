import { BODY_FRAME, HEADER_FRAME, METHOD_FRAME, PAYLOAD_OFFSET } from '../../codec/amqp091/frames.js';
import type { Method, MethodInput } from '../../codec/amqp091/methods.js';
import { ACK_FRAME_SIZE, BASIC_ACK, BASIC_PUBLISH, getCount } from '../../codec/amqp091/unrolled.js';
import type { Slab } from '../../codec/slab.js';
import { sendMethod } from '../../session/amqp091/calls.js';
import { decodeMethod } from '../../session/amqp091/inbound.js';
import { AmqpError, protocolViolation } from '../../support/errors.js';
import { codesOf, isRefusal, refuse } from '../refusals.js';
import { DIRECT_REPLY_TO } from '../virtual-host.js';
import type { Connection091 } from './connection.js';
import { Deliveries } from './deliveries.js';
import { Publishes } from './publishes.js';
import { Topology } from './topology.js';
import { Transaction } from './transaction.js';

const ARGUMENTS_OFFSET = PAYLOAD_OFFSET + 4;
const CHANNEL_ERROR = 504;

export function closeArguments(error: AmqpError, methodCode: number): Omit<Method<'channel.close'>, 'kind'> {
  const { replyCode, replyName } =
    error.brokerCode === CHANNEL_ERROR ? { replyCode: CHANNEL_ERROR, replyName: 'CHANNEL_ERROR' } : codesOf(error);
  const text = `${replyName} - ${error.message}`;
  const { read } = new TextEncoder().encodeInto(text, new Uint8Array(255));
  const replyText = text.slice(0, read).toWellFormed();
  const cause = error.code === 'CLOSED' ? 0 : methodCode;
  return { replyCode, replyText, classId: cause >>> 16, methodId: cause & 0xffff };
}

/** Handles one channel's frames: publishes and acknowledgements are read in place, and other methods are decoded. */
export class Channel {
  readonly connection: Connection091;
  readonly number: number;
  readonly publishes: Publishes;
  readonly deliveries: Deliveries;
  /** Set from tx.select on. */
  transaction: Transaction | undefined = undefined;
  private readonly topology: Topology;
  private isClosing = false;

  constructor(connection: Connection091, number: number) {
    this.connection = connection;
    this.number = number;
    this.publishes = new Publishes(this);
    this.deliveries = new Deliveries(this);
    this.topology = new Topology(connection);
  }

  send(method: MethodInput): void {
    sendMethod(this.connection, this.number, method);
  }

  frame(type: number, slab: Slab, start: number, end: number): void {
    if (this.isClosing) {
      if (type === METHOD_FRAME) this.whileClosing(decodeMethod(slab, start));
      return;
    }
    const { assembler } = this.publishes;
    if (type !== assembler.expected) {
      throw protocolViolation(`a frame of type ${type} came where ${assembler.expected} was due`);
    }
    try {
      if (type === BODY_FRAME) this.publishes.body(slab, start, end);
      else if (type === HEADER_FRAME) assembler.header(slab, start, end);
      else this.method(slab, start, end);
    } catch (error) {
      if (!isRefusal(error)) throw error;
      this.beginClose();
      this.send({
        kind: 'channel.close',
        ...closeArguments(error, type === METHOD_FRAME ? this.connection.methodCode : BASIC_PUBLISH),
      });
    }
  }

  /** Rolls back what was not committed, and requeues what was not acknowledged. */
  abandon(): void {
    this.transaction?.clear();
    this.deliveries.close();
  }

  private method(slab: Slab, start: number, end: number): void {
    const { view } = slab;
    const code = end - start > ARGUMENTS_OFFSET ? view.getInt32(start + PAYLOAD_OFFSET) : 0;
    this.connection.methodCode = code;
    if (code === BASIC_PUBLISH) {
      this.publishes.begin(slab, start, end);
    } else if (code === BASIC_ACK && end - start === ACK_FRAME_SIZE) {
      this.deliveries.settle(getCount(view, start + ARGUMENTS_OFFSET), (view.getUint8(end - 2) & 1) === 1, 'remove');
    } else {
      const method = decodeMethod(slab, start);
      const reply = this.answer(method);
      if (reply !== undefined && !('nowait' in method && method.nowait)) this.send(reply);
    }
  }

  private answer(method: Method): MethodInput | undefined {
    const { deliveries, topology } = this;
    switch (method.kind) {
      case 'channel.open':
        throw new AmqpError('PROTOCOL_VIOLATION', 'connection', "second 'channel.open' seen", {
          brokerCode: CHANNEL_ERROR,
        });
      case 'channel.close':
        this.beginClose();
        this.connection.release(this.number);
        return { kind: 'channel.close-ok' };
      case 'channel.flow':
        if (!method.active) throw refuse('UNSUPPORTED', 'active=false', 'connection');
        return { kind: 'channel.flow-ok', active: true };
      case 'confirm.select':
        if (this.transaction !== undefined)
          throw refuse('PRECONDITION_FAILED', 'cannot switch from tx to confirm mode');
        this.publishes.isConfirming = true;
        return { kind: 'confirm.select-ok' };
      case 'tx.select':
        if (this.publishes.isConfirming) throw refuse('PRECONDITION_FAILED', 'cannot switch from confirm to tx mode');
        this.transaction ??= new Transaction(this);
        return { kind: 'tx.select-ok' };
      case 'tx.commit':
      case 'tx.rollback':
        if (this.transaction === undefined) throw refuse('PRECONDITION_FAILED', 'channel is not transactional');
        if (method.kind === 'tx.commit') this.transaction.commit();
        else this.transaction.clear();
        return { kind: `${method.kind}-ok` };
      case 'basic.qos':
        if (method.prefetchSize !== 0)
          throw refuse('UNSUPPORTED', `prefetch_size!=0 (${method.prefetchSize})`, 'connection');
        deliveries.qos(method.prefetchCount, method.global);
        return { kind: 'basic.qos-ok' };
      case 'basic.consume': {
        const consumerTag =
          method.queue === DIRECT_REPLY_TO
            ? deliveries.consumeReplies(method)
            : deliveries.consume(topology.readableQueue(method.queue), method);
        return { kind: 'basic.consume-ok', consumerTag };
      }
      case 'basic.cancel':
        deliveries.cancel(method.consumerTag);
        return { kind: 'basic.cancel-ok', consumerTag: method.consumerTag };
      case 'basic.get':
        return deliveries.get(topology.readableQueue(method.queue), method.noAck)
          ? undefined
          : { kind: 'basic.get-empty' };
      case 'basic.reject':
      case 'basic.nack': {
        const multiple = method.kind === 'basic.nack' && method.multiple;
        deliveries.settle(Number(method.deliveryTag), multiple, method.requeue ? 'requeue' : 'discard');
        return undefined;
      }
      case 'basic.recover':
      case 'basic.recover-async':
        if (!method.requeue) throw refuse('UNSUPPORTED', 'requeue=false', 'connection');
        deliveries.requeueAll('requeue');
        return method.kind === 'basic.recover' ? { kind: 'basic.recover-ok' } : undefined;
      case 'basic.cancel-ok':
      case 'channel.close-ok':
        return undefined;
      default:
        return topology.answer(method);
    }
  }

  private beginClose(): void {
    this.isClosing = true;
    this.publishes.confirm();
    this.abandon();
  }

  private whileClosing({ kind }: Method): void {
    if (kind === 'channel.close') this.send({ kind: 'channel.close-ok' });
    else if (kind === 'channel.close-ok') this.connection.release(this.number);
  }
}
