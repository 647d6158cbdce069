import type { Protocol, Session } from '../../index.js';
import { hasMembers } from '../spec/flows.js';
import { type ConsumerGroup, type FlowPlan, type SourcePlan, shareOf } from '../spec/plan.js';
import type { Workload } from '../spec/schema.js';
import { asWorkloadError, declareExclusive } from './admin.js';
import { Churner } from './churn.js';
import { Client, type Role } from './client.js';
import { Path, type Source } from './path.js';
import { Receiver, type ReceiverPlace } from './receiver.js';
import type { RunState } from './run-state.js';
import { Sender } from './sender.js';
import { Traffic } from './traffic.js';
import { TransactionalOutlet } from './transactions.js';
import { inParallel } from './waiting.js';

/** Connections opened at once: a burst of thousands would overflow the broker's listen queue. */
const CONNECTS_AT_ONCE = 32;

type Join = (index: number, client: Client, session: Session) => Promise<void> | void;

/** The publishers and consumers that this part runs. */
export class ClientGroup {
  readonly paths: Path[] = [];
  readonly senders: Sender[] = [];
  readonly receivers: Receiver[] = [];
  /** The receivers of the queues themselves, without those of mirrors and replies. */
  readonly workers: Receiver[] = [];
  readonly churners: Churner[] = [];
  readonly connections: Client[] = [];
  readonly #run: RunState;
  readonly #places = new Map<SourcePlan, { path: Path; source: Source }>();
  /** Connections go to the shards round-robin. The count runs on from one role to the next, to keep the shares even. */
  #dealt = 0;

  constructor(run: RunState) {
    const { flows } = run.plan;
    this.#run = run;
    for (const flow of flows) {
      const traffic = new Traffic(flow.workload.publishers, flows.length);
      for (const plan of flow.paths) {
        const path = new Path(run, flow, plan, this.paths.length, traffic);
        this.paths.push(path);
        for (const [at, source] of plan.sources.entries())
          this.#places.set(source, { path, source: path.sources[at] as Source });
      }
    }
  }

  /** The sources that this part reads. */
  get sources(): Source[] {
    return this.paths.flatMap((path) => path.sources.filter((source) => source.readers > 0));
  }

  /** `negotiated` is for the clients that name no protocol. */
  async connect(negotiated: Protocol): Promise<void> {
    const run = this.#run;
    const roleOf = (flow: FlowPlan, name: string, side: Workload['publishers' | 'consumers']): Role => ({
      name,
      flow: hasMembers(run.workload) ? flow.workload.name : undefined,
      broker: side.broker ?? run.workload.broker,
      protocol: side.protocol ?? flow.workload.protocol ?? negotiated,
    });
    const consumers = run.plan.flows.flatMap((flow) =>
      flow.groups.flatMap((group) => {
        const { name, consumers: side } = group.workload;
        const role = { ...roleOf(flow, group.role, side), subscriber: flow.workload.subscribers && name };
        return this.#share(role, group.count, side, this.#joinConsumer(group));
      }),
    );
    const publishers = run.plan.flows.flatMap((flow) => {
      const side = flow.workload.publishers;
      const paths = this.paths.filter((path) => path.flow === flow);
      return [
        ...this.#share(roleOf(flow, 'publisher', side), flow.publishers, side, this.#joinPublisher(paths)),
        ...(flow.workload.churn ? [() => this.#addChurn(roleOf(flow, 'churn', side), paths[0] as Path)] : []),
      ];
    });
    for (const openings of [consumers, publishers])
      await inParallel(openings, CONNECTS_AT_ONCE, async (open) => run.stopped ?? open());
  }

  /** Starts the consumers, but for those that are to start late. */
  startReceivers(): Promise<void> {
    return inParallel(
      this.receivers.filter(({ delayMicros }) => delayMicros === 0),
      CONNECTS_AT_ONCE,
      (receiver) => receiver.start().catch((error) => Promise.reject(asWorkloadError(error, 'consume'))),
    );
  }

  /** Closing a connection returns to the queue whatever its consumers still held. */
  async close(): Promise<void> {
    for (const sender of this.senders) sender.halt();
    for (const receiver of this.receivers) void receiver.close();
    await Promise.all([...this.churners.map((one) => one.close()), ...this.receivers.map((one) => one.committed())]);
    await Promise.all(this.connections.splice(0).map((client) => client.close()));
  }

  #joinConsumer({ sourceOf, toConsume, count }: ConsumerGroup): Join {
    return async (index, client, session) => {
      const place = this.#places.get(sourceOf(index)) as { path: Path; source: Source };
      if (place.source.workload.topology.exclusive) await declareExclusive(session, place.path, place.source);
      this.#addReceiver({ ...place, index, client, session, quota: shareOf(toConsume, count, index) });
    };
  }

  #joinPublisher(paths: readonly Path[]): Join {
    return async (index, client, session) => {
      const path = paths[index % paths.length] as Path;
      const { exchange, queue, routingKey, workload } = path.plan;
      const { confirms, maxInFlight, mandatory, transactionSize } = workload.publishers;
      const key = path.traffic.keys.length > 0 ? undefined : routingKey;
      const publisher = await session
        .publisher(exchange === '' ? { queue } : { exchange, key }, { confirm: confirms, maxInFlight, mandatory })
        .catch((error) => Promise.reject(asWorkloadError(error, `publish to ${exchange || queue}`)));
      const outlet = transactionSize ? new TransactionalOutlet(session, publisher, transactionSize) : publisher;
      this.senders.push(new Sender(this.#run, path, index, client, outlet));
      const source = path.sources.find(({ kind }) => kind === 'replies');
      if (source?.readers === 0)
        this.#addReceiver({ path, source, index, client, session, quota: Number.POSITIVE_INFINITY });
    };
  }

  #addReceiver(place: ReceiverPlace): void {
    const receiver = new Receiver(this.#run, place);
    this.receivers.push(receiver);
    if (place.source.kind === 'queue') this.workers.push(receiver);
  }

  async #addChurn(role: Role, path: Path): Promise<void> {
    const run = this.#run;
    const { connections, sessions } = path.flow.workload.churn ?? {};
    if (connections) this.churners.push(new Churner(run, path, connections, role.protocol));
    if (!sessions) return;
    const client = await Client.open(run, role, run.shard.index);
    this.connections.push(client);
    this.churners.push(new Churner(run, path, sessions, role.protocol, client));
  }

  /** This shard's share of the connections for `count` clients. Each function opens one, and a session for each client. */
  #share(role: Role, count: number, side: Workload['publishers' | 'consumers'], join: Join): (() => Promise<void>)[] {
    const run = this.#run;
    const { sessionsPerConnection: each, transactionSize } = side;
    const first = this.#dealt;
    const numbers = Array.from({ length: Math.ceil(count / each) }, (_, number) => number);
    this.#dealt += numbers.length;
    return numbers
      .filter((number) => (first + number) % run.shard.count === run.shard.index)
      .map((number) => async () => {
        // Many small groups would otherwise all begin with the first node of a cluster.
        const client = await Client.open(run, role, number, role.flow === undefined ? number : first + number);
        this.connections.push(client);
        for (let index = number * each; index < Math.min(count, (number + 1) * each); index++) {
          const session = await client.connection
            .openSession({ transactional: transactionSize !== undefined })
            .catch((error) => Promise.reject(transactionSize ? asWorkloadError(error, 'begin a transaction') : error));
          await join(index, client, session);
        }
      });
  }
}
