import type { Source } from '../../session/endpoints.js';
import { type AmqpError, asAmqpError, causedBy, invalidArgument } from '../../support/errors.js';
import type { QueueDeclaration } from '../api/session.js';
import { isDeclaration } from '../consumer-options.js';
import type { LinkHost } from '../host.js';
import type { Lifecycle } from './lifecycle.js';

type Break = Pick<Lifecycle<unknown>, 'loss' | 'error' | 'wasRefused'>;

/** Gets a consumer's queue ready before each attach: brings it back if it went with the last link, and runs its declaration. */
export class ConsumedQueue {
  /** As the user knows it, if the source is a queue. */
  name: string | undefined = undefined;
  private readonly host: LinkHost;
  private readonly source: Source | QueueDeclaration;
  private readonly report: (error: AmqpError) => void;

  constructor(host: LinkHost, source: Source | QueueDeclaration, report: (error: AmqpError) => void) {
    this.host = host;
    this.source = source;
    this.report = report;
  }

  async prepare({ loss, error, wasRefused }: Break, signal: AbortSignal): Promise<Source> {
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

  /** The record counts each queue's consumers, to know when an auto-delete one has gone. */
  use(name: string | undefined): void {
    const { record } = this.host.connection;
    if (name !== undefined) record.consumerOpened(name);
    if (this.name !== undefined) record.consumerClosed(this.name);
    this.name = name;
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
      if (!wasReported) this.report(causedBy(error, error.code, 'link', 'the queue was not declared again'));
      return this.name;
    }
  }
}
