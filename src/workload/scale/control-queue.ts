import type { z } from 'zod';
import { AmqpError, type Connection, connect, type Publisher, type Session } from '../../index.js';
import { asWorkloadError } from '../engine/admin.js';
import { closeConnection } from '../engine/client.js';
import { within } from '../engine/waiting.js';
import type { Workload } from '../spec/schema.js';

/** The broker removes what a shard that was killed leaves behind. */
const QUEUE = { arguments: { 'x-expires': 60_000 } };
const MESSAGE_TTL_MS = 10_000;
const DELETE_TIMEOUT_MS = 2000;

const queueOf = (runId: string, shard: number) => `amqpwire.${runId}.shard.${shard + 1}`;
const ignore = () => {};

const unlessUnsupported = (error: unknown) => {
  if (!(error instanceof AmqpError && error.code === 'UNSUPPORTED')) throw error;
};

/**
 * The queue on which a shard receives the coordinator's messages, and publishers to the other shards' queues.
 * Nothing is confirmed or retried: each message carries the sender's whole state, so the next one makes up for a lost one.
 */
export class ControlQueue {
  readonly #connection: Connection;
  readonly #runId: string;
  readonly #shard: number;
  readonly #outgoing = new Map<number, Publisher | 'opening'>();
  #session!: Session;

  private constructor(connection: Connection, runId: string, shard: number) {
    this.#connection = connection;
    this.#runId = runId;
    this.#shard = shard;
  }

  static async open(workload: Workload, runId: string, shard: number): Promise<ControlQueue> {
    const connection = await connect(workload.broker ?? [], {
      protocol: workload.protocol ?? workload.publishers.protocol ?? workload.consumers.protocol,
      name: `amqpwire ${workload.name} shard ${shard + 1}`,
      recovery: { minDelay: 50, maxDelay: 500 },
      // The load's connections already report the broker's faults. To the coordinator, a fault is just a missed message.
      onError: ignore,
    });
    return new ControlQueue(connection, runId, shard);
  }

  async listen<Body>(schema: z.ZodType<Body>, onMessage: (message: Body) => void): Promise<void> {
    const queue = queueOf(this.#runId, this.#shard);
    try {
      this.#session = await this.#connection.openSession();
      // A broker may lack expiry, or lack declarations and make a queue on first use.
      await this.#session.declareQueue(queue, QUEUE).catch((error) => {
        unlessUnsupported(error);
        return this.#session.declareQueue(queue).catch(unlessUnsupported);
      });
      await this.#session.consume({ queue }, ({ message }) => onMessage(schema.parse(JSON.parse(`${message.body}`))), {
        settle: 'none',
        onError: ignore,
      });
    } catch (error) {
      throw asWorkloadError(error, `use the queue ${queue}, through which the shards keep in step`);
    }
  }

  /** Drops the message if it cannot go at once. */
  send(shard: number, message: object): void {
    const publisher = this.#outgoing.get(shard);
    if (publisher === undefined) void this.#reach(shard);
    else if (publisher !== 'opening' && publisher.writable) {
      publisher.write({ body: JSON.stringify(message), durable: false, ttl: MESSAGE_TTL_MS }, ignore, undefined);
    }
  }

  async close(): Promise<void> {
    const deleted = this.#session?.deleteQueue(queueOf(this.#runId, this.#shard)).catch(ignore);
    await within(DELETE_TIMEOUT_MS, Promise.resolve(deleted));
    await closeConnection(this.#connection);
  }

  async #reach(shard: number): Promise<void> {
    this.#outgoing.set(shard, 'opening');
    try {
      const publisher = await this.#session.publisher({ queue: queueOf(this.#runId, shard) }, { confirm: false });
      this.#outgoing.set(shard, publisher);
      await publisher.closed;
    } catch {
      // That shard has not come up yet, or has gone. The next message tries again.
    }
    this.#outgoing.delete(shard);
  }
}
