import type { Protocol, Session } from '../../index.js';
import { fansOut, shareOf } from '../spec/plan.js';
import { asWorkloadError } from './admin.js';
import { Bodies } from './bodies.js';
import { Client } from './client.js';
import { Path, type Source } from './path.js';
import { Receiver } from './receiver.js';
import type { RunState } from './run-state.js';
import { Sender } from './sender.js';
import { inParallel } from './waiting.js';

/** Connections opened at once: a burst of thousands would overflow the broker's listen queue. */
const CONNECTS_AT_ONCE = 32;

type Join = (index: number, client: Client, session: Session) => Promise<void> | void;

/** The publishers and consumers that this part runs. */
export class ClientGroup {
  readonly paths: Path[];
  readonly senders: Sender[] = [];
  readonly receivers: Receiver[] = [];
  /** The receivers of the queues themselves, without those of mirrors and replies. */
  readonly workers: Receiver[] = [];
  readonly #run: RunState;
  readonly #connections: Client[] = [];
  /** Connections go to the shards round-robin. The count runs on from one role to the next, to keep the shares even. */
  #dealt = 0;

  constructor(run: RunState) {
    this.#run = run;
    this.paths = run.plan.paths.map((_, index) => new Path(run, index));
  }

  /** The sources that this part reads. */
  get sources(): Source[] {
    return this.paths.flatMap((path) => path.sources.filter((source) => source.readers > 0));
  }

  async connect(protocols: { publishers: Protocol; consumers: Protocol }): Promise<void> {
    const run = this.#run;
    const { workload, plan } = run;
    const { publishers, consumers } = workload;
    const bodies = new Bodies(publishers);
    const receive =
      (kind: Source['kind']): Join =>
      (index, client, session) =>
        this.#addReceiver(kind, index, client, session);

    await this.#open(
      'consumer',
      plan.consumers,
      consumers.sessionsPerConnection,
      protocols.consumers,
      receive('queue'),
    );
    if (workload.topology.mirror !== undefined) {
      const readers = fansOut(workload) ? Math.min(plan.consumers, plan.paths.length) : plan.consumers;
      await this.#open(
        'mirror consumer',
        readers,
        consumers.sessionsPerConnection,
        protocols.consumers,
        receive('mirror'),
      );
    }
    await this.#open(
      'publisher',
      plan.publishers,
      publishers.sessionsPerConnection,
      protocols.publishers,
      async (index, client, session) => {
        const path = this.#pathOf(index);
        const { exchange, queue, routingKey } = path.plan;
        const publisher = await session
          .publisher(exchange === '' ? { queue } : { exchange, key: routingKey }, {
            confirm: publishers.confirms,
            maxInFlight: publishers.maxInFlight,
          })
          .catch((error) => Promise.reject(asWorkloadError(error, `publish to ${exchange || queue}`)));
        this.senders.push(new Sender(run, path, index, client, publisher, bodies));
        if (workload.pattern === 'request-reply' && path.requesters.size === 1)
          this.#addReceiver('replies', index, client, session);
      },
    );
  }

  startReceivers(): Promise<void> {
    return inParallel(this.receivers, CONNECTS_AT_ONCE, (receiver) =>
      receiver.start().catch((error) => Promise.reject(asWorkloadError(error, 'consume'))),
    );
  }

  /** Closing a connection returns to the queue whatever its consumers still held. */
  async close(): Promise<void> {
    for (const sender of this.senders) sender.halt();
    for (const receiver of this.receivers) void receiver.close();
    await Promise.all(this.#connections.splice(0).map((client) => client.close()));
  }

  #pathOf(index: number): Path {
    return this.paths[index % this.paths.length] as Path;
  }

  #addReceiver(kind: Source['kind'], index: number, client: Client, session: Session): void {
    const { plan } = this.#run;
    const path = this.#pathOf(index);
    const sources = path.sources.filter((source) => source.kind === kind);
    const source = sources[Math.floor(index / this.paths.length) % sources.length] as Source;
    const quota = kind === 'queue' ? shareOf(plan.toConsume, plan.consumers, index) : Number.POSITIVE_INFINITY;
    const receiver = new Receiver(this.#run, { path, source, client, session, quota });
    this.receivers.push(receiver);
    if (kind === 'queue') this.workers.push(receiver);
  }

  /** Opens this shard's share of the connections for `count` clients, and a session for each client. */
  async #open(role: string, count: number, perConnection: number, protocol: Protocol, join: Join): Promise<void> {
    const run = this.#run;
    const connections = Array.from({ length: Math.ceil(count / perConnection) }, (_, index) => index);
    const mine = connections.filter((index) => (this.#dealt + index) % run.shard.count === run.shard.index);
    this.#dealt += connections.length;
    await inParallel(mine, CONNECTS_AT_ONCE, async (number) => {
      if (run.stopped) return;
      const client = await Client.open(run, role, protocol, number);
      this.#connections.push(client);
      for (let index = number * perConnection; index < Math.min(count, (number + 1) * perConnection); index++) {
        await join(index, client, await client.connection.openSession());
      }
    });
  }
}
