import { type AmqpError, type Connection, type ConnectOptions, connect, type Protocol } from '../../index.js';
import type { Outage } from '../result/schema.js';
import type { Workload } from '../spec/schema.js';
import { millis } from '../spec/units.js';
import { nodeOf } from './nodes.js';
import type { RunState } from './run-state.js';

const CLOSE_TIMEOUT_MS = 5000;
/** Short delays, so that a failover drill measures the broker's return and not our back-off. */
const RECOVERY = { minDelay: 50, maxDelay: 500 };

/** Connection `index` starts from its own place in the list, so that the clients spread over a cluster. */
export function urlsFrom(broker: Workload['broker'], index: number): string[] {
  const urls = [broker ?? []].flat();
  const first = index % urls.length;
  return [...urls.slice(first), ...urls.slice(0, first)];
}

export function connectOptions(run: RunState, name: string, protocol: Protocol | undefined): ConnectOptions {
  const { heartbeat, recovery } = run.workload;
  return {
    protocol,
    heartbeat: heartbeat === undefined ? undefined : millis(heartbeat) / 1000,
    name: `amqpwire ${run.workload.name} ${name}`,
    recovery: (recovery && { minDelay: millis(recovery.minDelay), maxDelay: millis(recovery.maxDelay) }) ?? RECOVERY,
    trace: run.trace && ((event) => run.trace?.(event, name)),
    onError: (error) => {
      if (error.scope !== 'connection' && run.notes.size < 10) run.notes.add(`A client met an error: ${error.message}`);
    },
  };
}

export const closeConnection = (connection: Connection): Promise<void> =>
  connection.close({ timeout: CLOSE_TIMEOUT_MS }).catch(() => {});

/** What a group of connections is for, and where they go. */
export interface Role extends Pick<Outage, 'flow' | 'subscriber'> {
  name: string;
  broker: Workload['broker'];
  protocol: Protocol;
}

/** One connection of the load, and the record of its outages. */
export class Client {
  readonly name: string;
  readonly owner: Pick<Outage, 'flow' | 'subscriber'>;
  connection!: Connection;
  /** Once it handles a message that was due from this time on, it has caught up. */
  catchUpFrom = Number.POSITIVE_INFINITY;
  readonly #run: RunState;
  #down: Outage | undefined;
  #behind: Outage[] = [];
  #closing = false;

  private constructor(run: RunState, { name, flow, subscriber }: Role, index: number) {
    this.#run = run;
    this.name = `${run.workload.flows ? `${flow} ` : ''}${name} ${index + 1}`;
    this.owner = { ...(flow !== undefined && { flow }), ...(subscriber !== undefined && { subscriber }) };
  }

  get disconnected(): boolean {
    return this.#down !== undefined;
  }

  static async open(run: RunState, role: Role, index: number, place = index): Promise<Client> {
    const client = new Client(run, role, index);
    client.connection = await connect(urlsFrom(role.broker, place), {
      ...connectOptions(run, client.name, role.protocol),
      onStateChange: (state, error) => client.#onState(state, error),
    });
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
        ...this.owner,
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
