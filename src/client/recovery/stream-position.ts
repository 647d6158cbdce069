/**
 * Where a consumer of a RabbitMQ stream goes on after a break: at the first message that it has not settled.
 * A stream keeps no place for its consumers, so this notes each delivery and asks the next link for an offset.
 */
import { Typed } from '../../codec/values.js';
import { OFFSET_ARGUMENT, OFFSET_FILTER } from '../../dialects/rabbitmq.js';
import type { Source, StreamOffset } from '../../session/endpoints.js';
import type { AmqpError } from '../../support/errors.js';
import type { AnyConsumeOptions } from '../consumer-options.js';
import type { ClientDelivery } from '../delivery.js';
import type { SessionHost } from '../host.js';

export class StreamPosition {
  /** False until the options, a declaration, a delivery or the broker shows that the source is a stream. */
  isStream = false;
  private readonly connection: SessionHost;
  private readonly options: AnyConsumeOptions;
  private start: StreamOffset | undefined = undefined;
  private readonly unsettled = new Set<ClientDelivery>();
  private latest: ClientDelivery | undefined = undefined;
  private hasReceived = false;
  private firstAttachedAt: Date | undefined = undefined;
  /** Only the broker could tell whether the source is a stream, and it has not been asked. */
  private isUnsure = true;

  constructor(connection: SessionHost, options: AnyConsumeOptions) {
    this.connection = connection;
    this.options = options;
  }

  /** Forgets the deliveries so far, and resolves to the offset that a new link should ask for. */
  async rewind(source: Source, signal: AbortSignal): Promise<StreamOffset | undefined> {
    if (!this.isStream) await this.findStart(source, signal);
    const [first] = this.unsettled;
    const offset = (first ?? this.latest)?.offset;
    if (offset !== undefined) this.start = first === undefined ? offset + 1 : offset;
    // A start that is relative to the present must not move on while the consumer is away.
    if (this.start === 'next' || this.start === 'last') this.start = this.firstAttachedAt ?? this.start;
    this.unsettled.clear();
    this.latest = undefined;
    return this.start;
  }

  attached(at: Date): void {
    this.firstAttachedAt ??= at;
  }

  /** If an offset in a header made the source look like a stream, the broker has now said that it is not one. */
  refused({ code }: AmqpError): void {
    if (code === 'PRECONDITION_FAILED' || code === 'UNSUPPORTED') this.forget();
  }

  /** The source has turned out not to be a stream. */
  forget(): void {
    this.isStream = false;
    this.start = undefined;
    this.unsettled.clear();
    this.latest = undefined;
  }

  /** Calls `doubt` if only a header, which the sender may have set, says that the source is a stream. */
  delivered(delivery: ClientDelivery, doubt: () => void): void {
    if (!this.hasReceived) {
      this.hasReceived = true;
      this.isUnsure = false;
      if (!this.isStream && delivery.envelope.offsetHeader !== undefined) {
        this.isStream = true;
        doubt();
      }
    }
    if (!this.isStream) return;
    this.unsettled.add(delivery);
    this.latest = delivery;
  }

  settled(delivery: ClientDelivery): void {
    if (this.isStream) this.unsettled.delete(delivery);
  }

  private async findStart(source: Source, signal: AbortSignal): Promise<void> {
    const { connection, options } = this;
    this.start = options.offset;
    if (this.start === undefined && connection.dialect.hasStreams) {
      const raw = options.arguments?.[OFFSET_ARGUMENT] ?? options.filter?.custom?.[OFFSET_FILTER];
      const given = raw instanceof Typed ? raw.value : raw;
      // Any other offset in the broker's own terms means the same after a break.
      if (given === 'next' || given === 'last') this.start = given;
      else if (given === undefined && (await this.knowsStream(source, signal))) this.start = 'next';
    }
    this.isStream = this.start !== undefined;
  }

  /** The broker is asked only after a break, and once, as it may log the question as an error. */
  private async knowsStream(source: Source, signal: AbortSignal): Promise<boolean> {
    const declared = 'queue' in source ? this.connection.record.isStream(source.queue) : undefined;
    if (declared !== undefined) return declared;
    if (!this.isUnsure || this.firstAttachedAt === undefined || !('queue' in source || 'address' in source))
      return false;
    // With no channel to spare, the consumer's own has to try the offset.
    const type = await this.connection.queueType(source, signal).catch((error: AmqpError) => {
      if (error.code === 'LIMIT_EXCEEDED') return 'stream';
      throw error;
    });
    this.isUnsure = false;
    return type === 'stream';
  }
}
