import type { Topology } from '../dialects/topology.js';
import type { Lost, ProtocolSession } from '../session/links.js';
import { type AmqpError, abortedError } from '../support/errors.js';
import { noop, Pending, within } from '../support/waiting.js';

export interface SessionSource {
  /** Resolves to nothing if no channel number is free. */
  openSpare(lost: Lost): Promise<ProtocolSession | undefined>;
  anySession(): ProtocolSession;
}

type Task<T> = (topology: Topology) => Promise<T>;
type Opening = Promise<ProtocolSession | undefined>;

/** How long a call that may be stuck keeps its turn; less if another is stuck already, as a node takes many with it. */
const PATIENCE_MILLIS = 2000;
const SHORT_PATIENCE_MILLIS = 200;

/** Runs topology calls one at a time on a session of its own, so that a refusal closes nobody else's. */
export class Administrator {
  private readonly source: SessionSource;
  private readonly timeout: number;
  private session: Opening | undefined = undefined;
  private last: Promise<unknown> = Promise.resolve();
  private stuck = 0;

  constructor(source: SessionSource, timeout: number) {
    this.source = source;
    this.timeout = timeout;
  }

  run<T>(task: Task<T>, signal?: AbortSignal): Promise<T> {
    return this.inTurn(() => this.perform(task, signal));
  }

  /**
   * For a call that nothing is ordered after. RabbitMQ holds a session up for a minute over a queue whose node is down,
   * so a slow one is left to finish on the session that it has, and `onStuck` is called.
   */
  runOrStandAside<T>(task: Task<T>, signal?: AbortSignal, onStuck: () => void = noop): Promise<T> {
    const result = new Pending<T>();
    void this.inTurn(async () => {
      const finished = this.perform(task, signal).then(result.resolve, result.reject);
      const timeout = this.stuck === 0 ? PATIENCE_MILLIS : SHORT_PATIENCE_MILLIS;
      await within({ doing: 'keeping its turn', scope: 'session', timeout }, () => finished).catch(() => {
        const session = this.takeSession();
        this.stuck++;
        void finished.then(() => {
          this.stuck--;
          return close(session);
        });
        onStuck();
      });
    });
    return result.promise;
  }

  /** Frees its channel number for a user's session. */
  standDown(): Promise<void> {
    return this.inTurn(() => close(this.takeSession()));
  }

  private inTurn<T>(work: () => Promise<T>): Promise<T> {
    const result = this.last.then(work);
    this.last = result.then(noop, noop);
    return result;
  }

  private async perform<T>(task: Task<T>, signal: AbortSignal | undefined): Promise<T> {
    if (signal?.aborted) throw abortedError(signal, 'session');
    const opening = this.open();
    const wait = { doing: 'waiting for the broker to answer', scope: 'session', timeout: this.timeout } as const;
    try {
      return await within(wait, async () => task(((await opening) ?? this.source.anySession()).topology));
    } catch (error) {
      // The calls behind this one would only wait for the same answer.
      if ((error as AmqpError).code === 'TIMEOUT' && this.session === opening) void close(this.takeSession());
      throw error;
    }
  }

  private open(): Opening {
    if (this.session !== undefined) return this.session;
    const forget = (): void => {
      if (this.session === opening) this.session = undefined;
    };
    const opening = this.source.openSpare(forget);
    opening.then((session) => session ?? forget(), forget);
    this.session = opening;
    return opening;
  }

  private takeSession(): Opening | undefined {
    const { session } = this;
    this.session = undefined;
    return session;
  }
}

async function close(opening: Opening | undefined): Promise<void> {
  await opening?.then((session) => session?.close(), noop);
}
