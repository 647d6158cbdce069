import type { PartOptions } from '../engine/part.js';
import type { Part } from '../result/schema.js';
import { planOf } from '../spec/plan.js';
import type { Workload } from '../spec/schema.js';
import { millis } from '../spec/units.js';
import { ManagementSampler } from './sampler.js';
import type { BrokerSide } from './schema.js';
import { vhostOf } from './url.js';

type Execute = (workload: Workload, options: PartOptions) => Promise<Part[]>;

/** Reads the workload's management API while its parts run, and puts what it told in the first. Of shards, only the first asks. */
export const withManagement =
  (execute: Execute): Execute =>
  async (workload, options) => {
    const { management, broker = [], interval } = workload;
    if (management === undefined || options.shard?.index) return execute(workload, options);
    const sampler = new ManagementSampler({
      urls: management,
      vhost: vhostOf([broker].flat()[0] ?? ''),
      queues: planOf(workload, options.runId).paths.flatMap(({ sources }) => sources.map(({ queue }) => queue)),
      intervalMs: millis(interval),
    });
    const { startAt } = options;
    let startsAtMs = typeof startAt === 'number' ? startAt : undefined;
    let side: Promise<BrokerSide> | undefined;
    await sampler.prepare();
    try {
      const parts = await execute(workload, {
        ...options,
        startAt: typeof startAt === 'function' ? async () => (startsAtMs = await startAt()) : startAt,
        onStart(start) {
          const origin = performance.now() + (startsAtMs === undefined ? 0 : startsAtMs - Date.now());
          sampler.start(() => performance.now() - origin);
          options.onStart?.(start);
        },
        async waitAt(barrier, invalidated) {
          // Before the queues are deleted, which would clear an alarm that they caused.
          if (barrier === 'drained') side ??= sampler.finish();
          await Promise.all([side, options.waitAt?.(barrier, invalidated)]);
        },
      });
      const found = await (side ?? sampler.finish());
      return parts.map((part, index) => (index === 0 ? { ...part, management: found } : part));
    } finally {
      sampler.stop();
    }
  };
