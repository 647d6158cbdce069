import type { Workload } from '../spec/schema.js';
import { millis } from '../spec/units.js';
import { longestHandlerMs } from '../spec/varied.js';
import { sum } from './helpers.js';
import type { Interval, Outage } from './schema.js';

export interface Timeline {
  series: readonly Interval[];
  outages: readonly Outage[];
  /** When the queue was last looked at. */
  endMs: number;
  /** Whether the consumers were left waiting for more. */
  exhausted: boolean;
  kind: 'endToEnd' | 'mirror';
}

/** The spans, latest first, in which the head of the queue may have been `ttl` old. */
function spansOfWaiting({ pattern, consumers }: Workload, timeline: Timeline, ttl: number): [number, number][] {
  const { series, outages, endMs, exhausted, kind } = timeline;
  if (pattern === 'backlog' || !series.some(({ latencyMicros }) => latencyMicros[kind])) return [[0, endMs]];
  const workMs = kind === 'mirror' ? 0 : longestHandlerMs(consumers);
  const spans: [number, number][] = [];
  // If a delivery was slow, messages were also waiting in the empty intervals before it, back to the previous delivery.
  let slowLater = !exhausted;
  if (slowLater) spans.push([series.at(-1)?.endMs ?? 0, endMs]);
  for (const interval of series.toReversed()) {
    const longest = interval.latencyMicros[kind]?.max;
    const slow =
      (longest !== undefined && longest / 1000 + workMs >= ttl / 2) ||
      outages.some(
        ({ lostAtMs, restoredAtMs = endMs }) => lostAtMs <= interval.endMs && restoredAtMs >= interval.startMs,
      );
    if (slow || slowLater) spans.push([interval.startMs, Math.min(endMs, interval.endMs + workMs)]);
    if (slow || longest !== undefined) slowLater = slow;
  }
  return spans;
}

/**
 * The most messages that can have outlived the workload's TTL: those whose time ran out while deliveries were slow or
 * had stopped. Messages that go missing at any other time count as lost.
 */
export function mayHaveExpired(workload: Workload, timeline: Timeline): number {
  const { topology, publishers, consumers } = workload;
  const ttl = Math.min(
    Number(topology.arguments['x-message-ttl'] ?? Number.POSITIVE_INFINITY),
    millis(publishers.properties.ttl ?? 'forever'),
  );
  if (ttl > timeline.endMs) return 0;
  const spans = spansOfWaiting(workload, timeline, ttl);
  const waited = sum(timeline.series, ({ startMs, endMs, published }) => {
    while ((spans.at(-1)?.[1] ?? Number.POSITIVE_INFINITY) < startMs + ttl) spans.pop();
    return (spans.at(-1)?.[0] ?? Number.POSITIVE_INFINITY) <= endMs + ttl ? published : 0;
  });
  // What a lost connection held goes back to the queue, however old it is.
  const breaks = timeline.outages.filter(({ restoredAtMs = timeline.endMs }) => restoredAtMs >= ttl).length;
  return waited + breaks * consumers.sessionsPerConnection * consumers.prefetch;
}
