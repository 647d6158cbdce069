import { BODY_FRAME, HEADER_FRAME, METHOD_FRAME, PAYLOAD_OFFSET } from '../../codec/amqp091/frames.js';
import type { Method, MethodInput } from '../../codec/amqp091/methods.js';
import { ACK_FRAME_SIZE, BASIC_ACK, BASIC_PUBLISH, getCount } from '../../codec/amqp091/unrolled.js';
import type { Slab } from '../../codec/slab.js';
import { sendMethod } from '../../session/amqp091/calls.js';
import { decodeMethod } from '../../session/amqp091/inbound.js';
import { AmqpError, protocolViolation } from '../../support/errors.js';
import { isRefusal, notImplemented, spellingOf } from '../refusals.js';
import { Deliveries } from './deliveries.js';
import type { Peer091 } from './peer.js';
import { Publishes } from './publishes.js';
import { Topology } from './topology.js';

const ARGUMENTS_OFFSET = PAYLOAD_OFFSET + 4;
const CHANNEL_ERROR = 504;

export function closeArguments(error: AmqpError, methodCode: number): Omit<Method<'channel.close'>, 'kind'> {
  const { replyCode, replyName } =
    error.brokerCode === CHANNEL_ERROR ? { replyCode: CHANNEL_ERROR, replyName: 'CHANNEL_ERROR' } : spellingOf(error);
  const text = `${replyName} - ${error.message}`;
  const { read } = new TextEncoder().encodeInto(text, new Uint8Array(255));
  const replyText = text.slice(0, read).toWellFormed();
  const blamed = error.code === 'CLOSED' ? 0 : methodCode;
  return { replyCode, replyText, classId: blamed >>> 16, methodId: blamed & 0xffff };
}

/** Sorts one channel's frames: publishes and acknowledgements are read in place, and other methods are decoded. */
export class Channel {
  readonly peer: Peer091;
  readonly number: number;
  readonly publishes: Publishes;
  readonly deliveries: Deliveries;
  private readonly topology: Topology;
  private isClosing = false;

  constructor(peer: Peer091, number: number) {
    this.peer = peer;
    this.number = number;
    this.publishes = new Publishes(this);
    this.deliveries = new Deliveries(this);
    this.topology = new Topology(peer);
  }

  send(method: MethodInput): void {
    sendMethod(this.peer, this.number, method);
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
      this.wind();
      this.send({
        kind: 'channel.close',
        ...closeArguments(error, type === METHOD_FRAME ? this.peer.methodCode : BASIC_PUBLISH),
      });
    }
  }

  private method(slab: Slab, start: number, end: number): void {
    const { view } = slab;
    const code = end - start > ARGUMENTS_OFFSET ? view.getInt32(start + PAYLOAD_OFFSET) : 0;
    this.peer.methodCode = code;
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
        this.wind();
        this.peer.release(this.number);
        return { kind: 'channel.close-ok' };
      case 'channel.flow':
        if (!method.active) throw notImplemented('channel.flow with active=false', 'connection');
        return { kind: 'channel.flow-ok', active: true };
      case 'confirm.select':
        this.publishes.isConfirming = true;
        return { kind: 'confirm.select-ok' };
      case 'tx.select':
      case 'tx.commit':
      case 'tx.rollback':
        throw notImplemented('transactions');
      case 'basic.qos':
        if (method.prefetchSize !== 0) throw notImplemented('prefetch_size', 'connection');
        if (method.global && method.prefetchCount > 0) throw notImplemented('global prefetch');
        if (!method.global) deliveries.prefetch = method.prefetchCount;
        return { kind: 'basic.qos-ok' };
      case 'basic.consume':
        if (method.queue === 'amq.rabbitmq.reply-to') throw notImplemented('direct reply-to');
        return { kind: 'basic.consume-ok', consumerTag: deliveries.consume(topology.queue(method.queue), method) };
      case 'basic.cancel':
        deliveries.cancel(method.consumerTag);
        return { kind: 'basic.cancel-ok', consumerTag: method.consumerTag };
      case 'basic.get':
        return deliveries.get(topology.queue(method.queue), method.noAck) ? undefined : { kind: 'basic.get-empty' };
      case 'basic.reject':
      case 'basic.nack': {
        const multiple = method.kind === 'basic.nack' && method.multiple;
        deliveries.settle(Number(method.deliveryTag), multiple, method.requeue ? 'requeue' : 'discard');
        return undefined;
      }
      case 'basic.recover':
      case 'basic.recover-async':
        if (!method.requeue) throw notImplemented('basic.recover with requeue=false', 'connection');
        deliveries.settle(0, true, 'requeue');
        return method.kind === 'basic.recover' ? { kind: 'basic.recover-ok' } : undefined;
      case 'basic.cancel-ok':
      case 'channel.close-ok':
        return undefined;
      default:
        return topology.answer(method);
    }
  }

  /** Confirms what was taken, and gives back what was not acknowledged. */
  private wind(): void {
    this.isClosing = true;
    this.publishes.confirm();
    this.deliveries.close();
  }

  private whileClosing({ kind }: Method): void {
    if (kind === 'channel.close') this.send({ kind: 'channel.close-ok' });
    else if (kind === 'channel.close-ok') this.peer.release(this.number);
  }
}
