// Opens and closes connections and sessions on a schedule, beside a flow's clients, and times each opening from when it
// was due. So a broker that is slow to let clients in cannot slow the schedule down and hide it.
import { type Connection, connect, type Protocol } from '../../index.js';
import type { Churn } from '../result/schema.js';
import { type Client, closeConnection, connectOptions, urlsFrom } from './client.js';
import type { Task } from './pacer.js';
import type { Path } from './path.js';
import type { RunState } from './run-state.js';

/** Past this, one that falls due counts as failed, so that a stalled broker cannot use up our sockets or channels. */
const MOST_AT_ONCE = 500;

export class Churner implements Task {
  wakeAt = 0;
  readonly #run: RunState;
  readonly #path: Path;
  readonly #counts: Churn;
  readonly #protocol: Protocol;
  /** The connection on which sessions come and go. Without one, whole connections do. */
  readonly #client: Client | undefined;
  readonly #rate: number;
  readonly #underWay = new Set<Promise<void>>();
  readonly #abandon = new AbortController();
  /** The parts of a run take turns. */
  #number: number;

  constructor(run: RunState, path: Path, rate: number, protocol: Protocol, client?: Client) {
    path.churn ??= { connections: 0, sessions: 0, failed: 0 };
    this.#run = run;
    this.#path = path;
    this.#counts = path.churn;
    this.#protocol = protocol;
    this.#client = client;
    this.#rate = rate;
    this.#number = run.shard.index;
  }

  get working(): boolean {
    return this.#underWay.size > 0;
  }

  start(): void {
    this.#run.pacer.at(this.#run.start + Math.floor((this.#number * 1e6) / this.#rate), this);
  }

  run(): void {
    if (this.wakeAt >= this.#run.end) return;
    this.#counts[this.#client ? 'sessions' : 'connections']++;
    if (this.#underWay.size >= MOST_AT_ONCE) this.#fail(`${MOST_AT_ONCE} earlier ones were still opening or closing`);
    else {
      const cycle: Promise<void> = this.#cycle(this.wakeAt)
        .catch((error: Error) => this.#fail(error.message))
        .finally(() => this.#underWay.delete(cycle));
      this.#underWay.add(cycle);
    }
    this.#number += this.#run.shard.count;
    this.start();
  }

  /** Those that are still opening count as failed. */
  async close(): Promise<void> {
    this.#abandon.abort();
    await Promise.all(this.#underWay);
  }

  async #cycle(due: number): Promise<void> {
    const run = this.#run;
    const { latency, flow } = this.#path;
    const signal = AbortSignal.any([this.#abandon.signal]);
    const opened = (kind: 'connect' | 'openSession') =>
      latency[kind].record(run.clock.now() - due, due >= run.measureFrom);
    if (this.#client) {
      const session = await this.#client.connection.openSession({ signal });
      opened('openSession');
      return session.close().catch(() => {});
    }
    const { publishers, broker } = flow.workload;
    const connection: Connection = await connect(urlsFrom(publishers.broker ?? broker, this.#number), {
      ...connectOptions(run, 'churn', this.#protocol),
      recovery: false,
      signal,
    });
    opened('connect');
    await closeConnection(connection);
  }

  #fail(reason: string): void {
    this.#counts.failed++;
    this.#counts.reason ??= reason;
  }
}
