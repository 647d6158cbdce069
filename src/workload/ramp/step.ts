import { NO_VALUES } from '../measure/histogram.js';
import { formatMicros, formatShare, plural } from '../result/format.js';
import { greatest, invalidates } from '../result/helpers.js';
import { SATURATED, simulatedLimit } from '../result/limiter.js';
import { toleratedErrors } from '../result/objectives.js';
import { deliveriesPerMessage, headlineKind } from '../result/readings.js';
import type { Interval, RampStep, RunResult } from '../result/schema.js';
import { flatten, membersOf } from '../result/views.js';
import { hasMembers } from '../spec/flows.js';
import type { Trial } from './search.js';

/**
 * A rate 1% past the limit makes each message wait 1% of the elapsed time longer than the first did. The median
 * shows that finely. p95 is noisier, but shows one queue or consumer falling behind among many.
 */
const TOLERATED_GROWTH = [
  { at: 'p50', share: 0.01, micros: 20_000 },
  { at: 'p95', share: 0.03, micros: 100_000 },
] as const;
/** Growth that is too steep to be chance. */
const PLAIN_OVERLOAD = 0.15;

/**
 * How long the messages of an interval had waited since they were due. Unlike a queue's depth, this counts a backlog
 * wherever it stands: in the publisher, the network, the broker or the consumer.
 */
function waitIn({ latencyMicros: { endToEnd, roundTrip, mirror } }: Interval, at: 'p50' | 'p95'): number | undefined {
  return endToEnd && Math.max(endToEnd[at], roundTrip?.[at] ?? 0, mirror?.[at] ?? 0);
}

/**
 * How much the wait rose from the start of the step to its last third, if by too much. A stall lifts a few intervals
 * and a backlog lifts them all, so it is the best interval at each end that counts. The start includes the warm-up:
 * otherwise a stall there would raise the baseline, and hide the growth that follows.
 */
function backlogGrowth({ series, window }: RunResult): { micros: number; share: number } | undefined {
  const measured = series.filter(({ startMs, endMs }) => startMs >= window.startMs && endMs <= window.endMs);
  const third = Math.ceil(measured.length / 3);
  const early = series.filter(({ startMs }) => startMs < (measured[third]?.startMs ?? 0));
  const late = measured.slice(-third);
  const least = (intervals: Interval[], at: 'p50' | 'p95', otherwise: number) => {
    const waits = intervals.flatMap((interval) => waitIn(interval, at) ?? []);
    return waits.length > 0 ? -greatest(waits, (wait) => -wait) : otherwise;
  };
  const spanMicros = (late[0]?.startMs ?? window.endMs) * 1000;
  for (const { at, ...tolerated } of TOLERATED_GROWTH) {
    const micros =
      least(late, at, late.some(({ outstanding }) => outstanding !== 0) ? window.endMs * 1000 : 0) -
      least(early, at, 0);
    const share = micros / spanMicros;
    if (share > tolerated.share && micros > tolerated.micros) return { micros, share };
  }
  return undefined;
}

/** Messages that were not carried. A queue that sheds its load keeps its latency low. */
function shed({ messages }: RunResult): number {
  const { refused, returned, notSent, inDoubt, dropped, rejected, lost } = messages;
  return refused + returned + notSent + inDoubt + lost + dropped - rejected;
}

/** The reason, if the step is invalid in a way that has nothing to do with its rate. The ramp then stops. */
export function whyInvalid(run: RunResult): string | undefined {
  const fatal = ['measured', 'shards', 'noMessagesLost'];
  return run.evidence.find(
    ({ check, outcome }) => outcome === 'invalid' && (invalidates(run.stop) || fatal.includes(check)),
  )?.text;
}

export const lostMessages = ({ evidence }: RunResult): boolean =>
  evidence.some(({ check, outcome }) => check === 'noMessagesLost' && outcome === 'failed');

type Finding = Pick<RampStep, 'outcome' | 'text'> & Trial;

function find(run: RunResult, onlyObjectives = false): Finding {
  const { messages, limiter, generator, evidence } = run;
  const failure = (outcome: RampStep['outcome'], text: string, conclusive = false) => ({
    outcome,
    text,
    held: false,
    conclusive,
  });
  const missed = evidence
    .filter(({ check, outcome }) => outcome === 'failed' || (check === 'lossUnknown' && outcome === 'invalid'))
    .map(({ text }) => text);
  if (lostMessages(run)) return failure('objective', missed.join(' '), true);
  if (limiter.kind === 'generator') return failure('generator', limiter.text);

  const growth = backlogGrowth(run);
  const waiting = messages.missedSchedule + messages.queued + messages.withheld;
  const symptom =
    !onlyObjectives &&
    ((growth && `A backlog grew: the wait rose by ${formatMicros(growth.micros)} during the step.`) ||
      (waiting > 0 && `${plural(waiting, 'message')} had not got through by the end.`) ||
      (shed(run) > messages.published * toleratedErrors(run.workload) &&
        `The broker shed ${plural(shed(run), 'message')}.`));
  if ((symptom || missed.length > 0) && generator.busy >= SATURATED) {
    return failure('generator', `The generator was ${formatShare(generator.busy)} busy. ${symptom || missed[0]}`);
  }
  const cause = limiter.kind === 'none' ? '' : ` ${limiter.text}`;
  const plain = (growth?.share ?? 0) > PLAIN_OVERLOAD;
  const simulated = simulatedLimit(run);
  if (simulated && (symptom || missed[0])) return failure('consumers', `${symptom || missed[0]} ${simulated}`, plain);
  if (symptom) return failure('backlog', symptom + cause, plain);
  if (missed.length > 0) return failure('objective', missed.join(' '));
  // What is left of invalid is an objective that only our own lag made the run miss.
  const ours = evidence.find(({ outcome }) => outcome === 'invalid');
  return ours ? failure('generator', ours.text) : { outcome: 'held', text: '', held: true, conclusive: true };
}

/** A run of flows or subscribers holds only if each of them does, since a small one's backlog would vanish in the total. */
function findInAny(run: RunResult): Finding {
  const members = flatten(membersOf(run)).filter(({ subscribers }) => subscribers.length === 0);
  if (members.length === 0) return find(run);
  const findings = members.map(({ label, run: own }) => {
    const finding = find(own, isMeantToWait(own));
    return { ...finding, text: `${label}: ${finding.text}` };
  });
  const failures = findings.filter(({ held }) => !held);
  const failure = failures.find(({ conclusive }) => conclusive) ?? failures[0];
  return failure ?? find(run, true);
}

/** A queue that nobody reads, or that got no message, shows nothing by its backlog or its silence. */
const isMeantToWait = ({ workload, messages }: RunResult) => workload.consumers.count === 0 || messages.published === 0;

/** Says whether a run held its rate: every objective met, and no backlog growing. `flow` is the one that was scaled. */
export function judgeStep(run: RunResult, index: number, rate: number, flow?: string): Trial & { step: RampStep } {
  const { outcome, text, ...trial } = findInAny(run);
  const own = membersOf(run).find(({ label }) => label === flow)?.run ?? run;
  const { published, consumed, queued, withheld, lost, dropped, unaccounted } = own.messages;
  const deliveries = hasMembers(run.workload)
    ? (consumed + queued + withheld + lost + dropped + unaccounted) / published
    : deliveriesPerMessage(run.workload);
  const carried = own.rate.consumed / (deliveries || 1);
  const latencyMicros = own.latencyMicros[headlineKind(own.workload)] ?? NO_VALUES;
  return { ...trial, step: { run: index, rate, carried, latencyMicros, outcome, text } };
}
