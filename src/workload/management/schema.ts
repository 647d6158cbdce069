import { z } from 'zod';

const number = z.number();
/** From the first reading that showed it to the first that did not. `ongoing` if there was none. */
const episode = { fromMs: number, toMs: number, ongoing: z.boolean() };

/** What the management API told during a run. Times count from the start of the run. */
export const brokerSideSchema = z.object({
  samples: z.array(
    z.object({
      atMs: number,
      /** Summed over the run's queues, but for streams. */
      ready: number.optional(),
      unacknowledged: number.optional(),
      /** By node. Empty if the broker's statistics are turned off. */
      memoryBytes: z.record(z.string(), number),
      diskFreeBytes: z.record(z.string(), number),
    }),
  ),
  /** The limits at which each node raises an alarm, as last seen. */
  nodes: z.array(
    z.object({ name: z.string(), memoryLimitBytes: number.optional(), diskLimitBytes: number.optional() }),
  ),
  /** The run's queues, as last seen. */
  queues: z.array(
    z.object({
      name: z.string(),
      type: z.string().optional(),
      /** For a classic queue, its node. */
      leader: z.string().optional(),
      replicas: number.optional(),
      /** The policy and the operator policy that apply, and what they come to. */
      policies: z.array(z.string()),
      definition: z.record(z.string(), z.unknown()),
      peakReady: number,
      peakUnacknowledged: number,
    }),
  ),
  alarms: z.array(z.object({ node: z.string(), resource: z.string(), ...episode })),
  nodesDown: z.array(z.object({ node: z.string(), ...episode })),
  /** Each is when the new leader was first seen. The old one was last seen at `afterMs`. */
  leaderChanges: z.array(
    z.object({ queue: z.string(), from: z.string(), to: z.string(), afterMs: number, atMs: number }),
  ),
  unanswered: z.array(
    z.object({ subject: z.enum(['queues', 'policies', 'nodes', 'alarms']), why: z.string(), ...episode }),
  ),
});

export type BrokerSide = z.infer<typeof brokerSideSchema>;
export type BrokerSample = BrokerSide['samples'][number];
export type Episode = { fromMs: number; toMs: number; ongoing: boolean };
