import type { QueueType } from '../../dialects/topology.js';
import { describeEndpoint, type Source } from '../../session/endpoints.js';
import type { IncomingSpec } from '../../session/links.js';
import { type AmqpError, asAmqpError, causedBy, invalidArgument } from '../../support/errors.js';
import { within } from '../../support/waiting.js';
import type { PolicyContext } from '../api/delivery.js';
import type { QueueDeclaration } from '../api/session.js';
import { type AnyConsumeOptions, isDeclaration } from '../consumer-options.js';
import type { LinkHost } from '../host.js';
import type { Lifecycle } from './lifecycle.js';
import { StreamPosition } from './stream-position.js';

type Break = Pick<Lifecycle<unknown>, 'loss' | 'error' | 'wasRefused'>;

export interface SourceEvents {
  report(error: AmqpError): void;
  /** `isAskingType` has changed. */
  changed(): void;
}

/**
 * All that a consumer knows of its source: the queue's name, its type, and the place in a stream. Before each attach it
 * brings the queue back if that went with the last link, runs the declaration, and says what to attach to.
 */
export class ConsumerSource {
  /** As the user knows it, if the source is a queue. */
  name: string | undefined = undefined;
  readonly position: StreamPosition;
  /** Known only once the broker has been asked. */
  type: QueueType | undefined = undefined;
  isAskingType = false;
  private hasAskedType = false;
  /** As the broker knows it. */
  private current: Source | undefined = undefined;
  private readonly host: LinkHost;
  private readonly source: Source | QueueDeclaration;
  private readonly options: AnyConsumeOptions;
  private readonly events: SourceEvents;

  constructor(host: LinkHost, source: Source | QueueDeclaration, options: AnyConsumeOptions, events: SourceEvents) {
    this.host = host;
    this.source = source;
    this.options = options;
    this.events = events;
    this.position = new StreamPosition(host.connection, options);
  }

  get description(): string {
    const source = this.name === undefined ? this.source : { queue: this.name };
    return isDeclaration(source) ? 'a declared queue' : describeEndpoint(source);
  }

  get policyContext(): PolicyContext {
    const { session, connection } = this.host;
    const { name: queue } = this;
    return {
      session,
      dialect: connection.dialect,
      queue,
      isTemporary: queue !== undefined && connection.record.isTemporary(queue),
      isStream: this.position.isStream || (queue !== undefined && connection.record.isStream(queue) === true),
      isOrdered: this.options.orderBy !== undefined,
    };
  }

  /** Resolves to the part of the link's spec that depends on the source. */
  async prepare(
    since: Break,
    signal: AbortSignal,
  ): Promise<Pick<IncomingSpec, 'source' | 'offset' | 'isAutoDelete' | 'isSingleActive'>> {
    const { record } = this.host.connection;
    await this.host.group(signal);
    const source = await this.restore(since, signal);
    const offset = await this.position.rewind(source, signal);
    try {
      await this.options.retry?.prepare?.(this.policyContext);
    } catch (error) {
      throw asAmqpError(error, 'HANDLER_FAILED', 'link');
    }
    // A break meanwhile may have renamed the queue.
    await this.host.group(signal);
    this.current = 'queue' in source ? { queue: record.currentName(source.queue) } : source;
    return {
      source: this.current,
      offset,
      isAutoDelete: 'queue' in source && record.isAutoDelete(source.queue),
      isSingleActive: 'queue' in source && record.isSingleActive(source.queue),
    };
  }

  /**
   * RabbitMQ gives a delivery's count and its offset in headers, but only on the types of queue that have them. On the
   * others it passes on whatever the sender put there. So when such a header may be the sender's, this asks for the
   * queue's type, once. The consumer hands out nothing until the answer. With none, the headers are taken at their word.
   */
  readonly askType = (): void => {
    if (this.hasAskedType) return;
    const { connection } = this.host;
    const answered = (type: QueueType | undefined): void => {
      this.type = type;
      this.isAskingType = false;
      if (type !== undefined && type !== 'stream') this.position.forget();
      this.events.changed();
    };
    this.hasAskedType = true;
    this.isAskingType = true;
    this.events.changed();
    const wait = { doing: "asking for a queue's type", scope: 'link', timeout: connection.timeout } as const;
    const ask = (): Promise<QueueType | undefined> =>
      connection.queueType(this.current as Source, new AbortController().signal);
    within(wait, ask).then(answered, () => answered(undefined));
  };

  /** The record counts each queue's consumers, to know when an auto-delete one has gone. */
  use(name: string | undefined): void {
    const { record } = this.host.connection;
    if (name !== undefined) record.consumerOpened(name);
    if (this.name !== undefined) record.consumerClosed(this.name);
    this.name = name;
  }

  private async restore({ loss, error, wasRefused }: Break, signal: AbortSignal): Promise<Source> {
    const { connection } = this.host;
    if (loss !== undefined && this.name !== undefined) {
      // A temporary queue goes when the broker sees its consumer go, which may be after the connection is back.
      const mayBeDeleted = loss.scope === 'session' || (loss.scope === 'connection' && error?.code === 'NOT_FOUND');
      if (mayBeDeleted) await connection.restoreTemporary(this.name);
      await connection.awaitQueue(this.name, signal);
    }
    const source = isDeclaration(this.source) ? { queue: await this.declare(this.source, wasRefused) } : this.source;
    if ('queue' in source && !signal.aborted) this.use(source.queue);
    return source;
  }

  /** After a break the queue may well be there, so a refusal to declare it again is only reported, once. */
  private async declare(declaration: QueueDeclaration, wasReported: boolean): Promise<string> {
    try {
      const queue = await declaration.declare(this.host.session, this.name);
      if (typeof queue === 'string' && queue !== '') return queue;
      throw invalidArgument("declare must return the queue's name", 'link');
    } catch (thrown) {
      const error = asAmqpError(thrown, 'HANDLER_FAILED', 'link');
      if (this.name === undefined || error.retryable) throw error;
      if (!wasReported) this.events.report(causedBy(error, error.code, 'link', 'the queue was not declared again'));
      return this.name;
    }
  }
}
