import { millis } from '../spec/units.js';
import { formatCount, formatMicros, formatRate, formatShare } from './format.js';
import { HOLDS, type Hold, type Limiter, type RunResult } from './schema.js';

export type Measurements = Omit<RunResult, 'verdict' | 'evidence' | 'limiter'>;

/** A thread this busy has no time to spare. */
export const SATURATED = 0.9;
/** Shares of the window, or of its messages, that are too small to have limited anything. */
const NEGLIGIBLE_HOLD = 0.01;
const NEGLIGIBLE_BACKLOG = 0.05;

const CAUSES: Record<Hold, string> = {
  window: 'waiting for the broker with a full window (publishers.maxInFlight)',
  credit: 'waiting for the broker to grant credit',
  socket: 'waiting for the broker or the network to take bytes from the socket',
  alarm: "blocked by the broker's resource alarm",
  outage: 'disconnected',
};

/** The share of the due messages that were never sent. */
export const missedShare = ({ messages, latencyMicros }: Measurements): number =>
  messages.missedSchedule / Math.max(1, messages.missedSchedule + latencyMicros.sendLag.count);

/** Says how, if the generator could not keep to its own schedule. */
export function generatorBehind(run: Measurements): string | undefined {
  if (run.targetRate === undefined) return undefined;
  const { ownLag, sendLag } = run.latencyMicros;
  const tolerated = run.workload.expect.generatorLagBelow;
  const limit = millis(tolerated) * 1000;
  if (ownLag.p99 >= limit) {
    return `The generator fell behind its schedule by ${formatMicros(ownLag.p99)} at p99, past ${tolerated}, with nothing holding it back.`;
  }
  // A saturated thread reads its confirms late, and so fills its own window.
  if (sendLag.p99 >= limit && run.generator.busy >= SATURATED) {
    return `The generator was ${formatShare(run.generator.busy)} busy, and fell behind its schedule by ${formatMicros(sendLag.p99)} at p99.`;
  }
  return undefined;
}

function consumersBehind({ workload, series, rate, window }: Measurements): number {
  if (workload.consumers.count === 0 || workload.pattern === 'backlog') return 0;
  const backlog = series.findLast(({ phase, endMs }) => phase === 'measure' && endMs <= window.endMs + 1)?.backlog ?? 0;
  const published = (rate.published * (window.endMs - window.startMs)) / 1000;
  return backlog > Math.max(10, published * NEGLIGIBLE_BACKLOG) ? backlog : 0;
}

/** Says so, if the workload's own simulated work rules out the rate. */
function handlerCeiling({ workload, rate, copies }: Measurements): string {
  const { count, concurrency, handlerTime } = workload.consumers;
  const ceiling =
    (count * (workload.topology.spread ? 1 : (copies?.length ?? 1)) * concurrency * 1000) / millis(handlerTime);
  if (ceiling >= rate.published) return '';
  return ` At ${handlerTime} a message they can handle ${formatRate(ceiling)} on any broker: raise consumers.count or consumers.concurrency.`;
}

export function findLimiter(run: Measurements): Limiter {
  const { busy, held } = run.generator;
  const paced = run.targetRate !== undefined;
  const behind = generatorBehind(run);
  if (behind) return { kind: 'generator', text: behind };
  if (!paced && busy >= SATURATED) {
    return {
      kind: 'generator',
      text: `The generator's thread was ${formatShare(busy)} busy, so the broker may be able to do more.`,
    };
  }
  const [hold] = HOLDS.toSorted((a, b) => held[b] - held[a]) as [Hold];
  const heldText = `The publishers spent ${formatShare(held[hold])} of the time ${CAUSES[hold]}.`;
  if (hold === 'outage' && held.outage >= NEGLIGIBLE_HOLD) return { kind: hold, text: heldText };
  const backlog = consumersBehind(run);
  if (backlog > 0)
    return {
      kind: 'consumers',
      text: `The consumers did not keep up: the backlog grew to ${formatCount(backlog)} messages.${handlerCeiling(run)}`,
    };
  if (held[hold] >= NEGLIGIBLE_HOLD) return { kind: hold, text: heldText };
  return { kind: 'none', text: paced ? 'The schedule was kept.' : 'Nothing held the clients back.' };
}
