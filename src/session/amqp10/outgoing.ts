import type { DeliveryState } from '../../codec/amqp10/definitions.js';
import { ACCEPTED, TRANSFER_SIZE } from '../../codec/amqp10/unrolled.js';
import { endsInBytes, writeHead, writeMessage } from '../../codec/amqp10/write-message.js';
import { encodeWith } from '../../codec/byte-writer.js';
import type { AnyMessage } from '../../codec/message.js';
import type { Table } from '../../codec/values.js';
import type { Dialect, Terminus } from '../../dialects/dialect.js';
import { AmqpError, invalidArgument, unsupported } from '../../support/errors.js';
import { checkName } from '../../support/options.js';
import type { Output } from '../carrier.js';
import type { Target } from '../endpoints.js';
import type { Encoded, Obstacle, OutgoingEvents, OutgoingLink, OutgoingSpec, RemoteAttach, Send } from '../links.js';
import { tooLarge, UNROUTABLE_ADVICE } from '../refusals.js';
import { outcomeIn } from './dispositions.js';
import { peerError, wordsOf } from './errors.js';
import { SenderEndpoint } from './sender-endpoint.js';
import type { Session10 } from './session.js';

export const UNSETTLED = 0;
export const SETTLED = 1;
/** A receiver may use only those that the source lists. Without `rejected`, its one way to refuse is to detach. */
export const OUTCOMES = ['accepted', 'rejected', 'released', 'modified'].map((outcome) => `amqp:${outcome}:list`);

function terminusOf(target: Target, dialect: Dialect): Terminus {
  if ('queue' in target) return dialect.queue(target.queue);
  if ('dynamic' in target) return { address: undefined, capabilities: ['temporary-queue'] };
  if ('address' in target) return { address: target.address ?? undefined, capabilities: target.capabilities };
  // Where the key is part of the address, a key for each message needs a link without one.
  const keyIsInAddress = !dialect.hasTopics || target.exchange === '';
  return keyIsInAddress && target.key === undefined
    ? { address: undefined }
    : dialect.exchange(target.exchange, target.key);
}

/** A broker may end the session over a name that the specification reserves. */
export function checkAnnotations(annotations: Table, { annotationPrefix: prefix }: Dialect): void {
  if (prefix === undefined) return;
  for (const name in annotations) {
    if (!name.startsWith(prefix)) throw invalidArgument(`the name of an annotation must start with '${prefix}'`);
  }
}

export class Outgoing10 implements OutgoingLink {
  address: string | undefined;
  readonly confirms: boolean;
  private readonly session: Session10;
  private readonly output: Output;
  private readonly sender: SenderEndpoint<Send>;
  private readonly spec: OutgoingSpec;
  private terminus: Terminus;
  /** Set when the link goes to an exchange. */
  private readonly exchange: { exchange: string; key?: string | undefined } | undefined;
  private readonly isRelay: boolean;
  private maxSize = Infinity;
  private recentKey: string | undefined = undefined;
  private recentAddress: string | undefined = undefined;

  constructor(session: Session10, spec: OutgoingSpec, events: OutgoingEvents) {
    const { target } = spec;
    this.session = session;
    this.output = session.carrier.output;
    this.spec = spec;
    this.terminus = terminusOf(target, session.dialect);
    this.address = this.terminus.address;
    this.exchange = 'exchange' in target ? target : undefined;
    this.isRelay = this.address === undefined && !('dynamic' in target);
    this.confirms = spec.confirm;
    this.sender = new SenderEndpoint(session.endpoint, {
      resumed: events.resumed,
      outcome: (send, state) => events.settled(send, state === ACCEPTED ? undefined : this.errorOf(state, send)),
      stopped: events.ended,
    });
  }

  get writable(): boolean {
    return this.sender.hasCredit && !this.output.full && this.session.transactions?.isEnding !== true;
  }

  get obstacle(): Obstacle | undefined {
    if (this.output.congested) return 'socket';
    if (this.writable) return undefined;
    return this.session.endpoint.isShutByPeer && this.session.dialect.shutsWindowOnAlarm ? 'alarm' : 'credit';
  }

  get unfinished(): boolean {
    return this.sender.unfinished !== undefined;
  }

  get remoteAttach(): RemoteAttach | undefined {
    return this.sender.remote;
  }

  /** `redirect` is an address that the broker has named in place of the target's own. */
  async open(redirect?: string): Promise<void> {
    const { linkName, linkProperties, target, messageFormat = 0 } = this.spec;
    this.address = redirect ?? this.address;
    this.sender.messageFormat = messageFormat;
    const dynamic = 'dynamic' in target || undefined;
    if (redirect === undefined && this.session.dialect.locateQueue !== undefined) await this.locateQueue();
    const remote = await this.sender.attach({
      name: linkName ?? `sender-${crypto.randomUUID()}`,
      sndSettleMode: this.confirms ? UNSETTLED : SETTLED,
      source: { kind: 'source', outcomes: OUTCOMES },
      target: {
        kind: 'target',
        ...this.terminus,
        address: this.address,
        dynamic,
        expiryPolicy: dynamic && 'link-detach',
      },
      properties: linkProperties,
    });
    if (this.confirms && remote.sndSettleMode === SETTLED) {
      void this.close();
      throw unsupported('the broker takes only settled messages here, and confirms none; pass confirm: false');
    }
    this.maxSize = Number(remote.maxMessageSize || Infinity);
    if (!dynamic || remote.target?.kind !== 'target') return;
    this.address = remote.target.address;
    if (this.address !== undefined) return;
    void this.close();
    throw unsupported('the broker made no dynamic target');
  }

  write(message: AnyMessage, send: Send): void {
    const { output, sender } = this;
    const isUnusual = this.session.transactions !== undefined || sender.messageFormat !== 0;
    if (isUnusual || (message.body?.length ?? 0) > this.session.carrier.frameSize) {
      this.writeApart(message, send);
      return;
    }
    const start = sender.startTransfer(!this.confirms);
    try {
      writeMessage(output, this.inDialect(message), this.addressOf(message));
      this.checkSize(output.offset - start - TRANSFER_SIZE);
    } catch (error) {
      output.offset = start;
      throw error;
    }
    sender.finishTransfer(start, this.confirms ? send : undefined);
  }

  encode(message: AnyMessage): Encoded {
    const bytes = encodeWith(
      (writer) => writeMessage(writer, this.inDialect(message), this.addressOf(message)),
      undefined,
    );
    this.checkSize(bytes.length);
    return { bytes, properties: undefined, key: undefined, isUnmatchable: false };
  }

  writeEncoded({ bytes }: Encoded, send: Send): void {
    this.transfer(bytes, undefined, send);
  }

  abort(send: Send): boolean {
    if (this.sender.unfinished?.sent !== send || this.session.dialect.lacks.includes('abort')) return false;
    this.sender.abort();
    return true;
  }

  close(): Promise<void> {
    return this.sender.detach();
  }

  private async locateQueue(): Promise<void> {
    const { target } = this.spec;
    const name = 'queue' in target ? target.queue : this.exchange?.exchange === '' ? this.exchange.key : undefined;
    if (name === undefined) return;
    const located = await this.session.carrier.administer(async (topology) => topology.locateQueue?.(name));
    this.terminus = { ...this.terminus, ...located };
    this.address = this.terminus.address;
  }

  /** For a message whose frames cannot be laid out in one pass. */
  private writeApart(message: AnyMessage, send: Send): void {
    const adapted = this.inDialect(message);
    if (!endsInBytes(adapted)) {
      this.writeEncoded(this.encode(message), send);
      return;
    }
    const head = encodeWith((writer) => writeHead(writer, adapted, this.addressOf(message)), undefined);
    this.transfer(head, adapted.body, send);
  }

  private transfer(head: Uint8Array, tail: Uint8Array | undefined, send: Send): void {
    this.checkSize(head.length + (tail?.length ?? 0));
    this.sender.transfer(head, this.confirms ? send : undefined, this.session.transactions?.enlist(), tail);
  }

  private checkSize(size: number): void {
    if (size > this.maxSize) throw tooLarge(size, this.maxSize, "the broker's");
  }

  /** The message as this broker needs it. On a topic the key travels as the subject. */
  private inDialect(given: AnyMessage): AnyMessage {
    const { dialect } = this.session;
    let message = given;
    if (given.annotations !== undefined) {
      checkAnnotations(given.annotations, dialect);
      if (dialect.adaptAnnotations) message = { ...given, annotations: dialect.adaptAnnotations(given.annotations) };
    }
    if (this.exchange === undefined || !dialect.hasTopics) return message;
    if (this.exchange.exchange === '') {
      return this.isRelay
        ? { ...message, annotations: { ...dialect.relayAnnotations, ...message.annotations } }
        : message;
    }
    const key = message.key ?? this.exchange.key;
    if (key === undefined || key === message.subject) return message;
    if (message.subject !== undefined) throw invalidArgument('on this broker the key is the subject, so give only one');
    return { ...message, subject: key };
  }

  private addressOf({ key, to }: AnyMessage): AnyMessage['to'] {
    const { exchange } = this;
    if (exchange === undefined) {
      if (key !== undefined) throw invalidArgument('key needs a publisher on an exchange');
      if (to === undefined && this.isRelay) throw invalidArgument('a publisher on { address: null } needs to');
      return to;
    }
    if (!this.isRelay) {
      const isInAddress = !this.session.dialect.hasTopics || exchange.exchange === '';
      if (key === undefined || key === exchange.key || !isInAddress) return to;
      throw invalidArgument(
        "this publisher's key is fixed; open it with { exchange } alone to give each message its own",
      );
    }
    if (key !== this.recentKey || this.recentAddress === undefined) {
      this.recentAddress = this.session.dialect.exchange(
        exchange.exchange,
        checkName('key', key ?? '', 'message'),
      ).address;
      this.recentKey = key;
    }
    return this.recentAddress;
  }

  private errorOf(state: DeliveryState | undefined, { mandatory }: Send): AmqpError | undefined {
    const outcome = outcomeIn(state);
    switch (outcome?.kind) {
      case 'accepted':
        return undefined;
      case 'rejected': {
        const { brokerCode, brokerText, info, retryable } = peerError(outcome.error, 'message', this.session.dialect);
        // A broker that releases what it cannot route means a missing exchange by this, which is a refusal.
        const isUnroutable = brokerCode === 'amqp:not-found' && !this.session.dialect.releasesUnroutable;
        const code = isUnroutable ? 'UNROUTABLE' : 'REFUSED';
        if (code === 'UNROUTABLE' && !mandatory) return undefined;
        return new AmqpError(code, 'message', `the broker refused the message${wordsOf(outcome.error)}`, {
          brokerCode,
          brokerText,
          info,
          retryable,
        });
      }
      case 'released':
      case 'modified':
        if (this.session.dialect.releasesUnroutable && !mandatory) return undefined;
        return this.session.dialect.releasesUnroutable
          ? new AmqpError(
              'UNROUTABLE',
              'message',
              `the broker released the message, as it reached no queue. ${UNROUTABLE_ADVICE}`,
            )
          : new AmqpError('REFUSED', 'message', `the broker did not take the message: it was ${outcome.kind}`);
      default:
        return new AmqpError('IN_DOUBT', 'message', 'the broker settled the message without an outcome');
    }
  }
}
