// Names what set a run's pace. The causes are tried in order: the generator itself, the simulated consumers, the
// broker's refusals or absence, a backlog, and last whatever held the publishers back the longest.
import { hasConsumers, hasMembers } from '../spec/flows.js';
import { countCopies } from '../spec/topology.js';
import { millis } from '../spec/units.js';
import { describeHandlerTime, meanHandlerMs } from '../spec/varied.js';
import { formatCount, formatDuration, formatMicros, formatPercent, formatRate, formatShare, plural } from './format.js';
import { deliveriesPerMessage } from './readings.js';
import { HOLDS, type Hold, type Limiter, type RunResult, type Service } from './schema.js';

export type Measurements = Omit<RunResult, 'verdict' | 'evidence' | 'limiter'> & {
  service: Service;
  /** For a flow or a subscriber, the whole run's. One hiccup would be the p99 of a flow with few messages. */
  generatorLag?: Pick<RunResult['latencyMicros'], 'ownLag' | 'sendLag'>;
};

/** A thread this busy has no time to spare. */
export const SATURATED = 0.9;
/** With a small prefetch, a consumer waits a round trip between messages however quick the broker is. */
const MOSTLY_WORKING = 0.75;
/** Shares of the window, or of its messages, that are too small to have limited anything. */
const NEGLIGIBLE = 0.01;
const NEGLIGIBLE_BACKLOG = 0.05;

const CAUSES: Record<Hold, string> = {
  window: 'waiting for the broker with a full window (publishers.maxInFlight)',
  credit: 'waiting for the broker to grant credit',
  socket: 'waiting for the broker or the network to take bytes from the socket',
  alarm: "blocked by the broker's resource alarm",
  outage: 'disconnected',
};

/** Says how, if the generator could not keep to its own schedule. */
export function generatorBehind(run: Measurements): string | undefined {
  if (run.targetRate === undefined) return undefined;
  const { ownLag, sendLag } = run.generatorLag ?? run.latencyMicros;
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

/** The backlog at the end of the window, if it is large. */
function consumersBehind({ workload, series, rate, window, messages }: Measurements): number {
  if (!hasConsumers(workload) || workload.pattern === 'backlog') return 0;
  const last = series.findLast(({ phase, endMs }) => phase === 'measure' && endMs <= window.endMs + 1);
  // The queue's depth leaves out what the consumers have prefetched, so this goes by the ledger.
  const waiting = (last?.outstanding ?? 0) - messages.lost - (messages.dropped - messages.rejected);
  const published = (rate.published * (window.endMs - window.startMs)) / 1000;
  return waiting > Math.max(10, published * NEGLIGIBLE_BACKLOG) ? waiting : 0;
}

type Run = Pick<RunResult, 'workload' | 'rate' | 'targetRate'>;

/** Set if the run asked for more than its consumers' simulated work allows. `used` is the share of that which they did. */
function handlerCeiling({ workload, rate, targetRate }: Run): { used: number; text: string } | undefined {
  const { topology, pattern, consumers } = workload;
  const { concurrency, prefetch, acks, failureRate, onFailure } = consumers;
  const workMs = meanHandlerMs(consumers);
  if (hasMembers(workload) || consumers.count === 0 || workMs === 0) return undefined;
  const copies = countCopies(topology);
  const each = deliveriesPerMessage(workload);
  const all = consumers.count * (topology.spread ? 1 : copies);
  const active = topology.arguments['x-single-active-consumer'] ? Math.min(all, copies * each) : all;
  const attempts = (active * (acks ? Math.min(concurrency, prefetch) : concurrency) * 1000) / workMs;
  const successes = attempts * (1 - failureRate);
  const ceiling = (onFailure === 'requeue' ? successes : attempts) / each;
  if (pattern !== 'backlog' && targetRate !== undefined && targetRate < ceiling * 0.98) return undefined;
  const knob = acks && prefetch < concurrency ? 'prefetch' : 'concurrency';
  return {
    used: rate.consumed / successes,
    text: `At ${describeHandlerTime(consumers)} a message they can handle ${formatRate(ceiling)} on any broker: raise consumers.count or consumers.${knob}.`,
  };
}

/** Says so, if the consumers' simulated work, and not the broker, is what bounded the rate. */
export function simulatedLimit(run: Run): string | undefined {
  const ceiling = handlerCeiling(run);
  if (ceiling === undefined || !(ceiling.used >= MOSTLY_WORKING)) return undefined;
  return `The simulated consumers were the limit, not the broker. ${ceiling.text}`;
}

export function findLimiter(run: Measurements): Limiter {
  const { generator, service, window } = run;
  const { busy, held } = generator;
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
  const wasHeld = held[hold] >= NEGLIGIBLE;
  const down = service.downtimeMs / Math.max(1, window.endMs);
  const downText = `There was no service for ${formatDuration(service.downtimeMs)}.`;
  const refusals = (service.failures.refused + service.failures.returned) / Math.max(1, service.due);
  const found = (kind: Limiter['kind'], text: string): Limiter => ({
    kind,
    text: down >= NEGLIGIBLE && text !== downText ? `${downText} ${text}` : text,
  });

  if (wasHeld && (hold === 'outage' || hold === 'alarm')) return found(hold, heldText);
  const simulated = simulatedLimit(run);
  if (simulated) return found('consumers', simulated);
  if (refusals >= NEGLIGIBLE)
    return found('refusals', `The broker refused or returned ${formatPercent(refusals)} of the messages.`);
  // A full window is only the effect of a gap, unless it also filled at other times. A lack of credit is a cause.
  if (down >= NEGLIGIBLE && (!wasHeld || (hold !== 'credit' && down >= held[hold] / 2)))
    return found('outage', downText);
  const backlog = consumersBehind(run);
  if (backlog > 0)
    return found(
      'consumers',
      `The consumers did not keep up: ${formatCount(backlog)} messages were waiting at the end. ${(paced && handlerCeiling(run)?.text) || ''}`.trim(),
    );
  const overflow = run.messages.dropped - run.messages.rejected;
  if (overflow > service.due * NEGLIGIBLE && hasConsumers(run.workload) && run.workload.pattern !== 'backlog')
    return found(
      'consumers',
      `The consumers did not keep up: the queue's limits dropped ${plural(overflow, 'message')}.`,
    );
  if (wasHeld) return found(hold, heldText);
  if (service.errorRate > NEGLIGIBLE)
    return found(
      'none',
      `Nothing held the publishers back, but ${formatPercent(service.errorRate)} of the messages failed.`,
    );
  return found('none', paced ? 'The schedule was kept.' : 'Nothing held the clients back.');
}
