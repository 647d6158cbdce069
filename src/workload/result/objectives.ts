// The checks of a run against `expect`, and the two that every run gets: few failed messages, and service at the end.
import { readHistograms } from '../measure/histogram.js';
import { millis, parseRatio } from '../spec/units.js';
import { lengthOf } from './downtime.js';
import { formatCount, formatDuration, formatMicros, formatPercent, formatRate, plural } from './format.js';
import { generatorBehind, type Measurements, SATURATED } from './limiter.js';
import { headlineKind, headlineSide, leftOut } from './readings.js';
import { type Evidence, FAILURES, type Gap, type Limiter, type RunResult, type Service } from './schema.js';

const DEFAULT_ERROR_RATE = 0.01;
/** A shorter gap at the very end may only be the last confirm on its way. */
const FINAL_GAP_MS = 1000;

export const LATENCY_GOALS = [
  ['p50Below', 'p50', 50],
  ['p99Below', 'p99', 99],
  ['p999Below', 'p999', 99.9],
  ['maxBelow', 'max', 100],
] as const;

export const FAILURE_LABELS: Record<keyof Service['failures'], string> = {
  refused: 'refused',
  returned: 'returned',
  neverSent: 'never sent',
  inDoubt: 'in doubt and unseen',
  withheld: 'withheld from idle consumers',
  lost: 'lost',
};

export const found = (check: string, outcome: Evidence['outcome'], text: string): Evidence => ({
  check,
  outcome,
  text,
});

/** The share of its messages that a workload lets fail. */
export const toleratedErrors = ({ expect }: RunResult['workload']): number =>
  expect.errorRateBelow === undefined ? DEFAULT_ERROR_RATE : parseRatio(expect.errorRateBelow);

export function describeFailures({ due, failed, errorRate, failures }: Service): string {
  const causes = FAILURES.filter((key) => failures[key] > 0).map(
    (key) => `${formatCount(failures[key])} ${FAILURE_LABELS[key]}`,
  );
  return `${formatCount(failed)} of ${plural(due, 'due message')} failed (${formatPercent(errorRate)}): ${causes.join(', ')}`;
}

export const describeGap = ({ missing }: Gap): string => `no ${missing.join(' or ')}`;

export function* errorRate(run: Measurements): Generator<Evidence> {
  const { service, workload } = run;
  const goal = workload.expect.errorRateBelow;
  if (service.failed === 0) {
    if (goal !== undefined)
      yield found('errorRateBelow', 'passed', `None of ${plural(service.due, 'due message')} failed.`);
    return;
  }
  const limit = toleratedErrors(workload);
  const within = (failed: number) =>
    failed === 0 || (goal === undefined ? failed / service.due <= limit : failed / service.due < limit);
  const text = describeFailures(service);
  const against =
    goal === undefined ? 'Without expect.errorRateBelow the limit is 1%.' : `The objective is below ${goal}.`;
  if (within(service.failed))
    yield found('errorRateBelow', goal === undefined ? 'note' : 'passed', `${text}. ${against}`);
  else if (generatorBehind(run) && within(service.failed - run.messages.missedSchedule))
    yield found('errorRateBelow', 'invalid', `${text}, but the generator was late with them.`);
  else yield found('errorRateBelow', 'failed', `${text}. ${against}`);
}

function* downtime({ service, workload }: Measurements): Generator<Evidence> {
  const { gaps, downtimeMs } = service;
  const { downtimeBelow: goal, errorRateBelow } = workload.expect;
  const last = gaps.find(({ atEnd }) => atEnd);
  // A workload that provokes refusals may well end amid them.
  if (last && lengthOf(last) >= FINAL_GAP_MS && !(last.atEnd === 'refusing' && errorRateBelow !== undefined)) {
    const text = `The run ended without service: ${describeGap(last)} for the last ${formatDuration(lengthOf(last))}.`;
    yield found('service', 'failed', text);
  }
  const text =
    gaps.length === 0
      ? 'There was no downtime'
      : `Downtime was ${formatDuration(downtimeMs)}, in ${plural(gaps.length, 'gap')}`;
  if (goal !== undefined)
    yield found('downtimeBelow', downtimeMs < millis(goal) ? 'passed' : 'failed', `${text}, against below ${goal}.`);
  else if (gaps.length > 0) yield found('downtimeBelow', 'note', `${text}.`);
}

function* backlog({ series, workload }: Measurements): Generator<Evidence> {
  const goal = workload.expect.backlogBelow;
  if (goal === undefined) return;
  const known = series.filter(
    ({ phase, depth }) => phase !== 'warmup' && (depth !== undefined || workload.publishers.count > 0),
  );
  const [peak] = known.sort((a, b) => b.backlog - a.backlog);
  if (peak === undefined) {
    yield found('backlogBelow', 'invalid', `No backlog was measured to set against ${formatCount(goal)}.`);
    return;
  }
  const source = peak.depth === undefined ? " by the run's own count, as the broker gave no depth" : '';
  const text = `The backlog reached ${formatCount(peak.backlog)}${source}, against below ${formatCount(goal)}.`;
  yield found('backlogBelow', peak.backlog < goal ? 'passed' : 'failed', text);
}

export function* throughput({ workload, rate }: Measurements, limiter: Limiter): Generator<Evidence> {
  const goal = workload.expect.throughputAtLeast;
  if (goal === undefined) return;
  const side = headlineSide(workload);
  const text = `${formatRate(rate[side])} ${side}, against at least ${formatRate(goal)}`;
  if (rate[side] >= goal) yield found('throughputAtLeast', 'passed', `${text}.`);
  else if (limiter.kind !== 'generator') yield found('throughputAtLeast', 'failed', `${text}.`);
  else yield found('throughputAtLeast', 'invalid', `${text}, but the generator was the limit.`);
}

/** A message that never arrived counts as infinitely late. So if 0.5% never did, p99 is p99.5 of those that did. */
function* latency(run: Measurements): Generator<Evidence> {
  const kind = headlineKind(run.workload);
  const label = { roundTrip: 'Round-trip', endToEnd: 'End-to-end', confirm: 'Confirm' }[kind];
  const absent = leftOut(run, kind);
  const never = `${formatPercent(absent)} of the messages ${{ roundTrip: 'got no reply', endToEnd: 'never arrived', confirm: 'were never confirmed' }[kind]}`;
  for (const [check, at, percentile] of LATENCY_GOALS) {
    const goal = run.workload.expect[check];
    if (goal === undefined) continue;
    const name = `${label} ${at.replace('p999', 'p99.9')}`;
    const amongArrived = percentile / (1 - absent);
    const measured = run.latencyMicros[kind];
    if (amongArrived > 100 + 1e-9) {
      yield found(check, 'failed', `${name} was not below ${goal}: ${never}.`);
    } else if (!measured?.count) {
      yield found(check, 'invalid', `No latency was measured to set against ${goal}.`);
    } else {
      const value =
        absent > 0 ? readHistograms([run.histograms[kind] as string]).getValueAtPercentile(amongArrived) : measured[at];
      const limit = millis(goal) * 1000;
      const counting = absent > 0 ? `, counting that ${never}` : '';
      const text = `${name} was ${formatMicros(value)}${counting}, against below ${goal}`;
      const own = kind === 'confirm' ? 0 : run.latencyMicros.ownLag[at];
      if (value < limit) yield found(check, 'passed', `${text}.`);
      else if (value - own >= limit) yield found(check, 'failed', `${text}.`);
      else yield found(check, 'invalid', `${text}, but ${formatMicros(own)} of that was the generator's own lag.`);
    }
  }
}

/** A connection or session that did not open counts as infinitely slow, as a message does. */
export function* churn(run: Measurements): Generator<Evidence> {
  if (run.churn === undefined) return;
  const { connections, sessions, failed, reason } = run.churn;
  const due = connections + sessions;
  const text = `${formatCount(failed)} of the ${formatCount(due)} connections and sessions of the churn did not open: ${reason}.`;
  if (failed > 0) yield found('churn', failed > due * toleratedErrors(run.workload) ? 'failed' : 'note', text);
  const goal = run.workload.expect.connectP99Below;
  if (goal === undefined) return;
  const amongOpened = 99 / (1 - leftOut(run, 'connect'));
  const encoded = run.histograms.connect;
  if (amongOpened > 100)
    yield found('connectP99Below', 'failed', `Connect p99 was not below ${goal}: too many never opened.`);
  else if (encoded === undefined)
    yield found('connectP99Below', 'invalid', `No connection was timed to set against ${goal}.`);
  else {
    const value = readHistograms([encoded]).getValueAtPercentile(amongOpened);
    const missed = run.generator.busy >= SATURATED ? 'invalid' : 'failed';
    const busy = missed === 'invalid' ? ' The generator was saturated.' : '';
    yield found(
      'connectP99Below',
      value < millis(goal) * 1000 ? 'passed' : missed,
      `Connect p99 was ${formatMicros(value)}, against below ${goal}.${busy}`,
    );
  }
}

export function* objectives(run: Measurements, limiter: Limiter): Generator<Evidence> {
  yield* errorRate(run);
  yield* downtime(run);
  yield* backlog(run);
  yield* throughput(run, limiter);
  yield* latency(run);
  yield* churn(run);
}
