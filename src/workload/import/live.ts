// Reads a running broker through its management API. It asks for lists that the monitoring tag allows, and not for
// /api/definitions, which needs an administrator and holds password hashes.
import { z } from 'zod';
import { lenient, ManagementApi, ManagementError } from '../management/api.js';
import { type Activity, forwards, type Queue, type System } from './system.js';

const TIMEOUT_MS = 60_000;
/** The broker's own rate is that of its last five seconds. This asks for the mean of a minute too. */
const LAST_MINUTE = 'msg_rates_age=60&msg_rates_incr=5';

const figure = lenient(z.number());
const table = z.record(z.string(), z.unknown()).catch({});

const queueSchema = z.object({
  name: z.string(),
  type: z.string().catch('classic'),
  arguments: table,
  effective_policy_definition: table,
  consumers: figure,
  messages: figure,
  message_bytes: figure,
  message_stats: lenient(z.object({ publish_details: lenient(z.object({ rate: figure, avg_rate: figure })) })),
});
const exchangeSchema = z.object({ name: z.string(), type: z.string(), arguments: table });
const bindingSchema = z.object({
  source: z.string(),
  destination: z.string(),
  destination_type: z.enum(['queue', 'exchange']),
  routing_key: z.string(),
  arguments: table,
});

function activityOf({ consumers, messages, message_bytes, message_stats }: z.infer<typeof queueSchema>) {
  if (consumers === undefined) return undefined;
  const { rate = 0, avg_rate = rate } = message_stats?.publish_details ?? {};
  const messageSize = messages && message_bytes ? Math.round(message_bytes / messages) : undefined;
  return { rate: Math.max(0, avg_rate), consumers, messageSize } satisfies Activity;
}

export class LiveBroker {
  readonly #api: ManagementApi;

  constructor(url: string) {
    this.#api = new ManagementApi(url, TIMEOUT_MS);
  }

  /** The virtual hosts that have queues. */
  async vhosts(): Promise<string[]> {
    const queues = await this.#list('queues?disable_stats=true&columns=vhost', z.object({ vhost: z.string() }));
    return [...new Set(queues.map(({ vhost }) => vhost))];
  }

  async queues(vhost: string): Promise<Queue[]> {
    const path = `queues/${encodeURIComponent(vhost)}?${LAST_MINUTE}&columns=${Object.keys(queueSchema.shape)}`;
    return (await this.#list(path, queueSchema)).map((queue) => ({
      name: queue.name,
      type: queue.type,
      arguments: queue.arguments,
      policy: queue.effective_policy_definition,
      activity: activityOf(queue),
    }));
  }

  async system(vhost: string): Promise<System> {
    const name = encodeURIComponent(vhost);
    const queues = await this.queues(vhost);
    const exchanges = await this.#list(`exchanges/${name}?disable_stats=true`, exchangeSchema);
    const bindings = await this.#list(`bindings/${name}`, bindingSchema);
    const policiesForward = await this.#list(`policies/${name}`, z.object({ definition: table })).then(
      (policies) => policies.some(forwards),
      (error) => {
        // A user who may not see the policies must assume the worst of them.
        if (error instanceof ManagementError && error.refused) return true;
        throw error;
      },
    );
    return { vhost, queues, exchanges, bindings: bindings.filter(({ source }) => source !== ''), policiesForward };
  }

  #list<Item>(path: string, item: z.ZodType<Item>): Promise<Item[]> {
    return this.#api.get({ path, schema: z.array(item) });
  }
}
