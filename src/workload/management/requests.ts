// What a run asks the management API.
import { z } from 'zod';
import { lenient, type Request } from './api.js';

const figure = lenient(z.number());
const name = lenient(z.string().min(1));

const queue = z.object({
  name: z.string(),
  type: name,
  state: name,
  node: name,
  leader: name,
  members: lenient(z.array(z.string())),
  messages_ready: figure,
  messages_unacknowledged: figure,
});

const policy = z.object({
  name: z.string(),
  policy: name,
  operator_policy: name,
  effective_policy_definition: lenient(z.record(z.string(), z.json())),
});

const node = z.object({
  name: z.string(),
  running: z.boolean(),
  mem_used: figure,
  mem_limit: figure,
  disk_free: figure,
  disk_free_limit: figure,
});

const alarm = z.object({ node: z.string(), resource: z.string() });

export type QueueReading = z.infer<typeof queue>;
export type PolicyReading = z.infer<typeof policy>;
export type NodeReading = z.infer<typeof node>;
export type AlarmReading = z.infer<typeof alarm>;

export interface Readings {
  queues: QueueReading[];
  policies: PolicyReading[];
  nodes: NodeReading[];
  alarms: AlarmReading[];
}

const columns = ({ shape }: z.ZodObject) => `columns=${Object.keys(shape).join(',')}`;

export const requestsFor = (vhost: string): { [Subject in keyof Readings]: Request<Readings[Subject]> } => ({
  // This asks the queues themselves. The broker's statistics are seconds old, and may be turned off.
  queues: {
    path: `queues/${encodeURIComponent(vhost)}?disable_stats=true&enable_queue_totals=true&${columns(queue)}`,
    schema: z.array(queue),
  },
  // With its counts, a classic queue tells only its policy's name.
  policies: {
    path: `queues/${encodeURIComponent(vhost)}?disable_stats=true&${columns(policy)}`,
    schema: z.array(policy),
  },
  nodes: { path: `nodes?${columns(node)}`, schema: z.array(node) },
  // The alarms in /api/nodes are statistics too.
  alarms: {
    path: 'health/checks/alarms',
    schema: z.union([
      z.object({ status: z.literal('ok') }).transform(() => []),
      z.object({ alarms: z.array(alarm) }).transform(({ alarms }) => alarms),
    ]),
    alsoStatus: 503,
  },
});
