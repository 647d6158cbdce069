import type { AmqpError } from '../errors.js';
import type { ProtocolSession } from '../session/links.js';
import type { Lost } from '../session/support/keeper.js';
import { noop, within } from '../session/support/waiting.js';
import type { Topology } from '../session/topology.js';

export interface SessionSource {
  /** Resolves to nothing if no channel number is free. */
  openSpare(lost: Lost): Promise<ProtocolSession | undefined>;
  anySession(): ProtocolSession;
}

/** Runs topology calls one at a time on a session of its own, so that a refusal closes nobody else's. */
export class Administrator {
  private readonly source: SessionSource;
  private readonly timeout: number;
  private session: Promise<ProtocolSession | undefined> | undefined = undefined;
  private last: Promise<unknown> = Promise.resolve();

  constructor(source: SessionSource, timeout: number) {
    this.source = source;
    this.timeout = timeout;
  }

  run<T>(task: (topology: Topology) => Promise<T>, signal?: AbortSignal): Promise<T> {
    return this.inTurn(async () => {
      signal?.throwIfAborted();
      const wait = { doing: 'waiting for the broker to answer', scope: 'session', timeout: this.timeout } as const;
      try {
        return await within(wait, async () => task((await this.open()).topology));
      } catch (error) {
        // The calls behind this one would only wait for the same answer.
        if ((error as AmqpError).code === 'TIMEOUT') void this.closeSession();
        throw error;
      }
    });
  }

  /** Frees its channel number for a user's session. */
  standDown(): Promise<void> {
    return this.inTurn(() => this.closeSession());
  }

  private inTurn<T>(work: () => Promise<T>): Promise<T> {
    const result = this.last.then(work);
    this.last = result.then(noop, noop);
    return result;
  }

  private async open(): Promise<ProtocolSession> {
    const forget = (): void => {
      if (this.session === opening) this.session = undefined;
    };
    const opening = this.session ?? this.source.openSpare(forget);
    this.session = opening;
    const session = await opening.catch((error: AmqpError) => {
      forget();
      throw error;
    });
    if (session === undefined) forget();
    return session ?? this.source.anySession();
  }

  private async closeSession(): Promise<void> {
    const { session } = this;
    this.session = undefined;
    await (await session?.catch(() => undefined))?.close();
  }
}
