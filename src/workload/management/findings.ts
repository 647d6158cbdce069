// What the broker's side adds to a run's evidence, its limiter and its timeline.
import { lengthOf, union } from '../result/downtime.js';
import { formatCount, formatDuration, formatShare, plural } from '../result/format.js';
import { greatest, sum } from '../result/helpers.js';
import type { Evidence, Limiter, Part, RunResult, Span } from '../result/schema.js';
import type { BrokerSide, Episode } from './schema.js';

type Run = Pick<RunResult, 'management' | 'window' | 'messages' | 'service'>;

const MOST_NAMED = 3;
/** A share of the window that is too small to have limited anything. */
const NEGLIGIBLE = 0.01;
const NEAR_THE_LIMIT = 0.9;
/** The keys of a policy under which a queue discards or refuses messages. */
const LIMITS = ['max-length', 'max-length-bytes', 'message-ttl', 'delivery-limit', 'expires', 'max-age'];
/** A quorum queue's leader reaches the API up to this long after its election. */
const LEADER_LAG_MS = 5000;

const seconds = (ms: number) => `${(ms / 1000).toFixed(1)} s`;
const during = (one: Episode) => `from ${seconds(one.fromMs)} ${one.ongoing ? 'on' : `to ${seconds(one.toMs)}`}`;
const overlap = (one: Span, other: Span) =>
  Math.max(0, Math.min(one.toMs, other.toMs) - Math.max(one.fromMs, other.fromMs));

function some(texts: readonly string[]): string {
  const distinct = [...new Set(texts)];
  const more = distinct.length - MOST_NAMED;
  return `${distinct.slice(0, MOST_NAMED).join('; ')}${more > 0 ? `; and ${formatCount(more)} more` : ''}`;
}

export const formatBytes = (bytes: number): string =>
  bytes < 1024 ** 3 ? `${formatCount(bytes / 1024 ** 2)} MiB` : `${Number((bytes / 1024 ** 3).toPrecision(3))} GiB`;

export const describePolicy = ({ policies, definition }: BrokerSide['queues'][number]): string =>
  policies.length === 0
    ? 'none'
    : `${policies.join(' and ')} (${Object.entries(definition)
        .map(([key, value]) => `${key}: ${typeof value === 'object' ? JSON.stringify(value) : value}`)
        .join(', ')})`;

const describeAlarm = (alarm: BrokerSide['alarms'][number]) => `${alarm.node} had a ${alarm.resource} alarm`;
const describeMove = ({ queue, from, to }: BrokerSide['leaderChanges'][number]) =>
  `the leader of ${queue} moved from ${from} to ${to}`;

/** What happened on the broker, for the timeline. */
export const brokerEvents = (side: BrokerSide | undefined): { atMs: number; text: string }[] => [
  ...(side?.alarms ?? []).map((one) => ({ atMs: one.fromMs, text: `${describeAlarm(one)} ${during(one)}` })),
  ...(side?.nodesDown ?? []).map((one) => ({ atMs: one.fromMs, text: `${one.node} was down ${during(one)}` })),
  ...(side?.leaderChanges ?? []).map((one) => ({ atMs: one.atMs, text: describeMove(one) })),
];

/** The peaks, in one line. Empty if the API told none. */
export function describePeaks({ samples }: BrokerSide): string {
  const ready = greatest(samples, (sample) => sample.ready ?? -1);
  const unacknowledged = greatest(samples, (sample) => sample.unacknowledged ?? -1);
  const memory = greatest(samples, (sample) => Math.max(-1, ...Object.values(sample.memoryBytes)));
  const peaks = [
    ...(ready >= 0 ? [`${formatCount(ready)} ready`] : []),
    ...(unacknowledged >= 0 ? [`${formatCount(unacknowledged)} unacknowledged`] : []),
    ...(memory >= 0 ? [`${formatBytes(memory)} of memory on a node`] : []),
  ];
  return peaks.length > 0 ? `at most ${peaks.join(', ')}` : '';
}

function* brokerEvidence({ management: side, messages, service }: Run): Generator<Evidence> {
  if (side === undefined) return;
  const note = (check: string, text: string): Evidence => ({ check, outcome: 'note', text });
  const { alarms, nodesDown, leaderChanges, unanswered } = side;

  if (alarms.length > 0) {
    const text = `${some(alarms.map((one) => `${describeAlarm(one)} ${during(one)}`))}.`;
    // An alarm blocks every publisher in the cluster. If the API fell silent, it may have cleared unseen.
    const stands =
      alarms.some(({ ongoing }) => ongoing) && !unanswered.some((u) => u.subject === 'alarms' && u.ongoing);
    if (stands && service?.due)
      yield { check: 'alarms', outcome: 'failed', text: `The run ended with the broker blocking publishers: ${text}` };
    else yield note('alarms', text);
  }
  for (const { name, memoryLimitBytes: limit } of side.nodes) {
    const peak = greatest(side.samples, ({ memoryBytes }) => memoryBytes[name] ?? 0);
    if (limit && peak >= limit * NEAR_THE_LIMIT && !alarms.some(({ node }) => node === name))
      yield note('alarms', `${name} used ${formatShare(peak / limit)} of the memory at which it raises an alarm.`);
  }
  if (nodesDown.length > 0)
    yield note('nodesDown', `${some(nodesDown.map((one) => `${one.node} was down ${during(one)}`))}.`);
  if (leaderChanges.length > 0)
    yield note(
      'leaders',
      `${plural(leaderChanges.length, 'leader change')}: ${some(leaderChanges.map(describeMove))}.`,
    );

  const limited = side.queues.filter(({ definition }) => LIMITS.some((key) => key in definition));
  if (limited.length > 0 && messages.lost + messages.unaccounted + messages.refused > 0) {
    const which = some(limited.map((queue) => `${queue.name} is under the policy ${describePolicy(queue)}`));
    yield note('policies', `A limit on the broker may be why messages are missing or were refused: ${which}.`);
  }

  for (const why of new Set(unanswered.map((one) => one.why).slice(0, MOST_NAMED))) {
    const times = unanswered.filter((one) => one.why === why);
    const subjects = [...new Set(times.map(({ subject }) => subject))].sort().join(', ');
    const length = formatDuration(sum(union(times), lengthOf));
    yield note('management', `For ${length} the management API told nothing of ${subjects}: ${why}.`);
  }
  if (side.queues.length === 0 && !unanswered.some(({ subject }) => subject === 'queues'))
    yield note('management', "The management API knows none of the run's queues. Check that it is the same broker's.");
}

/** Names the cause, on the broker, of what the clients saw. */
function withBrokerCause(limiter: Limiter, { management: side, window, service }: Run): Limiter {
  if (side === undefined || limiter.kind === 'generator') return limiter;
  const measured = { fromMs: window.startMs, toMs: window.endMs };
  const alarms = side.alarms.filter((alarm) => overlap(alarm, measured) > 0);
  const alarmMs = sum(union(alarms), (span) => overlap(span, measured));
  const share = alarmMs / lengthOf(measured);
  const isLesser = limiter.kind === 'outage' && alarmMs < (service?.downtimeMs ?? 0) / 2;
  // Over AMQP 1.0 an alarm is not announced, and looks like any other lack of credit.
  if (share >= NEGLIGIBLE && !isLesser && service?.due) {
    const cause = `${some(alarms.map(describeAlarm))}, which blocks publishers, for ${formatShare(share)} of the time.`;
    return { kind: 'alarm', text: limiter.kind === 'none' ? cause : `${cause} ${limiter.text}` };
  }

  const gaps = service?.gaps ?? [];
  const inGap = (fromMs: number, toMs: number) => gaps.some((gap) => gap.fromMs <= toMs && gap.toMs >= fromMs);
  const causes = [
    ...side.nodesDown.filter((one) => inGap(one.fromMs - LEADER_LAG_MS, one.toMs)).map((one) => `${one.node} was down`),
    ...side.leaderChanges.filter((one) => inGap(one.afterMs - LEADER_LAG_MS, one.atMs)).map(describeMove),
  ];
  if (limiter.kind === 'outage' && causes.length > 0)
    return { ...limiter, text: `${limiter.text} At about that time ${some(causes)}.` };

  const [deepest] = side.queues.toSorted((a, b) => b.peakReady - a.peakReady);
  if (limiter.kind !== 'consumers' || !deepest?.peakReady) return limiter;
  const held = `${formatCount(deepest.peakReady)} ready and ${formatCount(deepest.peakUnacknowledged)} unacknowledged`;
  return { ...limiter, text: `${limiter.text} The broker's deepest queue was ${deepest.name}, with up to ${held}.` };
}

/** Adds what the management API told, if a part asked it, to a run that has been judged by what its clients saw. */
export function withBrokerSide(judged: RunResult, parts: readonly Part[]): RunResult {
  const management = parts.find((part) => part.management)?.management;
  if (management === undefined) return judged;
  const run = { ...judged, management };
  const evidence = [...brokerEvidence(run)];
  const fails = run.verdict === 'passed' && evidence.some(({ outcome }) => outcome === 'failed');
  return {
    ...run,
    verdict: fails ? 'failed' : run.verdict,
    evidence: [...run.evidence, ...evidence],
    limiter: withBrokerCause(run.limiter, run),
  };
}
