// Turns the parts' silences into downtime. A queue is without service while something waits for it and no part gets a
// confirm from it, or while it holds a message and none of its idle consumers gets a delivery. The run is without
// service while any of its queues is. What the sockets did plays no part.
import { SHORTEST_GAP_MS } from '../measure/silences.js';
import { sum } from './helpers.js';
import type { Figures, Gap, Part, Silence, Span } from './schema.js';

/** Over a slow link every message waits. A gap must be a few times as long as the quickest one took, up to this. */
const LONGEST_USUAL_WAIT_MS = 2000;

export const lengthOf = ({ fromMs, toMs }: Span): number => toMs - fromMs;

/** Sorts spans, and joins those that overlap. `absorb` adds what else the later one holds to the earlier. */
export function union<One extends Span>(spans: readonly One[], absorb?: (into: One, other: One) => void): One[] {
  const joined: One[] = [];
  for (const span of spans.toSorted((a, b) => a.fromMs - b.fromMs)) {
    const last = joined.at(-1);
    if (last === undefined || span.fromMs > last.toMs) joined.push({ ...span });
    else {
      last.toMs = Math.max(last.toMs, span.toMs);
      absorb?.(last, span);
    }
  }
  return joined;
}

const endOf = ({ toMs, atEnd }: Silence) => (atEnd ? Number.POSITIVE_INFINITY : toMs);

/** The times in which both parts were silent. */
function intersect(ours: readonly Silence[], theirs: readonly Silence[]): Silence[] {
  const both: Silence[] = [];
  for (let i = 0, j = 0; i < ours.length && j < theirs.length; ) {
    const pair = [ours[i], theirs[j]] as [Silence, Silence];
    const waiting = pair.filter(({ waitingFromMs }) => waitingFromMs !== undefined);
    const fromMs = Math.max(...pair.map((one) => one.fromMs));
    const toMs = Math.min(...pair.map(endOf));
    const shared: Silence = { fromMs, toMs };
    if (waiting.length > 0) shared.waitingFromMs = Math.min(...waiting.map((one) => one.waitingFromMs as number));
    if (toMs === Number.POSITIVE_INFINITY) {
      const witnesses = waiting.length > 0 ? waiting : pair;
      shared.toMs = Math.max(...witnesses.map((one) => one.toMs));
      shared.atEnd = witnesses.every(({ atEnd }) => atEnd === 'refusing') ? 'refusing' : 'silent';
    }
    if (toMs > fromMs) both.push(shared);
    if (endOf(pair[0]) < endOf(pair[1])) i++;
    else j++;
  }
  return both;
}

/** `starved` has, for each path, the ids of the sources whose idle consumers never got some confirmed messages. */
export function findGaps(
  parts: readonly Part[],
  starved: readonly string[][],
  { latencyMicros }: Pick<Figures, 'latencyMicros'>,
): Gap[] {
  const pauses = union(parts.flatMap((part) => part.pauses));
  const paused = ({ fromMs, toMs }: Span) =>
    sum(pauses, (pause) => Math.max(0, Math.min(toMs, pause.toMs) - Math.max(fromMs, pause.fromMs)));
  const quickest = latencyMicros[latencyMicros.confirm.count > 0 ? 'confirm' : 'fromSend'].min / 1000;
  const shortest = Math.max(SHORTEST_GAP_MS, Math.min(3 * quickest, LONGEST_USUAL_WAIT_MS));

  const gaps = starved.flatMap((starvedIds, index) => {
    const records = parts.map(({ paths }) => paths[index]?.silences ?? {});
    return [...new Set(records.flatMap(Object.keys))].flatMap((id) => {
      const silences = records.flatMap((record) => (record[id] ? [record[id]] : [])).reduce(intersect);
      return silences.flatMap(({ fromMs, toMs, waitingFromMs, atEnd }): Gap[] => {
        // No delivery ended the last silence, so only the ledger knows whether a message was waiting in it.
        const since = atEnd && starvedIds.includes(id) ? fromMs : waitingFromMs;
        if (since === undefined) return [];
        const missing: Gap['missing'] = [id === 'confirms' ? 'confirms' : 'deliveries'];
        const gap = { fromMs: Math.max(fromMs, since), toMs, missing, ...(atEnd && { atEnd }) };
        return lengthOf(gap) - paused(gap) >= shortest ? [gap] : [];
      });
    });
  });
  return union(gaps, (into, { missing, atEnd }) => {
    into.missing = [...new Set([...into.missing, ...missing])].sort();
    if (atEnd && into.atEnd !== 'silent') into.atEnd = atEnd;
  });
}
