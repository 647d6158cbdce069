import { type AmqpError, type Connection, connect, type Protocol } from '../../index.js';
import type { Outage } from '../result/schema.js';
import { nodeOf } from './nodes.js';
import type { RunState } from './run-state.js';

const CLOSE_TIMEOUT_MS = 5000;
/** Short delays, so that a failover drill measures the broker's return and not our back-off. */
const RECOVERY = { minDelay: 50, maxDelay: 500 };

/** Connection `index` starts from its own place in the list, so that the clients spread over a cluster. */
export function openConnection(
  run: RunState,
  name: string,
  protocol: Protocol | undefined,
  index: number,
  onStateChange?: (state: string, error?: AmqpError) => void,
): Promise<Connection> {
  const urls = [run.workload.broker ?? []].flat();
  const first = index % urls.length;
  return connect([...urls.slice(first), ...urls.slice(0, first)], {
    protocol,
    name: `amqpwire ${run.workload.name} ${name}`,
    recovery: RECOVERY,
    trace: run.trace && ((event) => run.trace?.(event, name)),
    onStateChange,
    onError: (error) => {
      if (error.scope !== 'connection' && run.notes.size < 10) run.notes.add(`A client met an error: ${error.message}`);
    },
  });
}

export const closeConnection = (connection: Connection): Promise<void> =>
  connection.close({ timeout: CLOSE_TIMEOUT_MS }).catch(() => {});

/** One connection of the load, and the record of its outages. */
export class Client {
  readonly name: string;
  connection!: Connection;
  /** Once it handles a message that was due from this time on, it has caught up. */
  catchUpFrom = Number.POSITIVE_INFINITY;
  readonly #run: RunState;
  #down: Outage | undefined;
  #behind: Outage[] = [];
  #closing = false;

  private constructor(run: RunState, name: string) {
    this.#run = run;
    this.name = name;
  }

  static async open(run: RunState, role: string, protocol: Protocol | undefined, index: number): Promise<Client> {
    const client = new Client(run, `${role} ${index + 1}`);
    client.connection = await openConnection(run, client.name, protocol, index, (state, error) =>
      client.#onState(state, error),
    );
    run.nodes.answered(client.connection.url);
    return client;
  }

  caughtUp(now: number): void {
    for (const outage of this.#behind.splice(0)) outage.caughtUpAtMs = this.#run.elapsedMs(now);
    this.catchUpFrom = Number.POSITIVE_INFINITY;
  }

  fail(error: unknown): void {
    if (!this.#closing) this.#run.stop('client-failed', `${this.name}: ${(error as Error).message}`);
  }

  close(): Promise<void> {
    this.#closing = true;
    return closeConnection(this.connection);
  }

  #onState(state: string, error: AmqpError | undefined): void {
    const run = this.#run;
    if (state === 'recovering' && !this.#down) {
      this.#down = {
        client: this.name,
        reason: error?.message ?? 'the connection was lost',
        node: nodeOf(this.connection.url),
        lostAtMs: run.elapsedMs(),
      };
      this.catchUpFrom = Number.POSITIVE_INFINITY;
      run.outages.push(this.#down);
      run.disconnected++;
    } else if (state === 'open' && this.#down) {
      this.catchUpFrom = run.clock.now();
      this.#down.restoredAtMs = run.elapsedMs(this.catchUpFrom);
      this.#down.movedTo = nodeOf(this.connection.url);
      run.nodes.answered(this.connection.url);
      this.#behind.push(this.#down);
      this.#down = undefined;
      run.disconnected--;
    } else if (state === 'closed' && error) {
      this.fail(error);
    }
  }
}
