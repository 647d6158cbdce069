import { millis } from '../spec/units.js';
import { formatCount, formatMicros, formatRate, plural } from './format.js';
import { invalidates, sum, worstOf } from './helpers.js';
import { findLimiter, generatorBehind, type Measurements, missedShare } from './limiter.js';
import type { Evidence, Limiter, Receipts, RunResult } from './schema.js';

/** What the parts know that the figures do not show. */
export interface Circumstances {
  missingShards: number[];
  /** Why some messages are unaccounted for. */
  doubts: string[];
  notes: string[];
}

const LATENCY_GOALS = [
  ['p50Below', 'p50', 0.5],
  ['p99Below', 'p99', 0.01],
  ['p999Below', 'p999', 0.001],
  ['maxBelow', 'max', 0],
] as const;

const SPEED_CHECKS = ['generatorLagBelow', 'throughputAtLeast', ...LATENCY_GOALS.map(([check]) => check)];

const found = (check: string, outcome: Evidence['outcome'], text: string): Evidence => ({ check, outcome, text });

/** Why nothing was measured, if nothing was. */
function emptiness({ workload, messages, mirror, window, rate, stop }: Measurements): string | undefined {
  const { published, returned, refused, notSent, inDoubt, consumed, dropped, queued } = messages;
  const hasConsumers = workload.consumers.count > 0;
  if (window.endMs <= window.startMs && rate.consumed === 0) {
    return `The run ${stop.reason === 'interrupted' ? 'was stopped' : 'ended'} before its measured window began.`;
  }
  if (workload.publishers.count === 0) return consumed === 0 ? 'No message arrived.' : undefined;
  if (published === 0) return 'No message was sent.';
  if (returned === published) return 'Every message came back unroutable: no queue is bound for its key.';
  const taken = published - returned - refused - notSent - inDoubt;
  if (taken + consumed === 0) return `The broker took none of the ${plural(published, 'message')}.`;
  if (hasConsumers && consumed + dropped + queued === 0)
    return `The broker took ${plural(taken, 'message')}, but they reached nobody.`;
  if (hasConsumers && mirror && mirror.consumed + mirror.dropped + mirror.queued === 0)
    return 'No message reached the mirror.';
  return undefined;
}

function* validity(run: Measurements, { missingShards }: Circumstances): Generator<Evidence> {
  if (missingShards.length > 0) {
    yield found('shards', 'invalid', `No result from shard ${missingShards.map((index) => index + 1).join(', ')}.`);
  }
  if (invalidates(run.stop)) {
    yield found(run.stop.reason, 'invalid', run.stop.detail ?? run.stop.reason);
    return;
  }
  const empty = emptiness(run);
  if (empty) yield found('measured', 'invalid', empty);
  const behind = generatorBehind(run);
  if (behind)
    yield found(
      'generatorLagBelow',
      'invalid',
      `${behind} Lower the rate, or spread the run over more threads or machines.`,
    );
}

function* accounting(run: Measurements, { doubts }: Circumstances): Generator<Evidence> {
  const { expect, publishers, consumers } = run.workload;
  const books = Object.entries({ '': run.messages, ' on the mirror': run.mirror, ' among the replies': run.replies });
  const total = (key: keyof Receipts) => sum(books, ([, receipts]) => receipts?.[key] ?? 0);
  const list = (key: keyof Receipts, what: string) =>
    `${books.flatMap(([where, receipts]) => (receipts?.[key] ? `${plural(receipts[key], 'message')} ${what}${where}` : [])).join('; ')}`;

  if (publishers.count > 0 && consumers.count > 0) {
    const tolerated = expect.noMessagesLost === false;
    if (total('lost') > 0) yield found('noMessagesLost', tolerated ? 'note' : 'failed', `${list('lost', 'lost')}.`);
    if (total('unaccounted') > 0) {
      yield found(
        'noMessagesLost',
        tolerated ? 'note' : 'invalid',
        `${list('unaccounted', 'unaccounted for')}: ${doubts.join('; ')}.`,
      );
    }
    if (total('lost') + total('unaccounted') === 0 && total('consumed') + total('queued') > 0)
      yield found('noMessagesLost', 'passed', 'No message was lost.');
    if (total('queued') > 0) yield found('backlog', 'note', `${list('queued', 'still queued')} at the end.`);
  }
  if (total('dropped') > 0) yield found('dropped', 'note', `${list('dropped', 'dropped, as the workload allows')}.`);
  for (const [check, key, what] of [
    ['noDuplicates', 'duplicated', 'duplicated'],
    ['inOrder', 'outOfOrder', 'out of order'],
  ] as const) {
    if (total(key) > 0) yield found(check, expect[check] ? 'failed' : 'note', `${list(key, what)}.`);
    else if (expect[check]) yield found(check, 'passed', `No message was ${what}.`);
  }
}

function* availability({ outages }: Measurements): Generator<Evidence> {
  const gone = outages.filter((outage) => outage.restoredAtMs === undefined);
  if (gone[0])
    yield found('outages', 'failed', `${plural(gone.length, 'connection')} never came back: ${gone[0].reason}.`);
  else if (outages[0])
    yield found('outages', 'note', `${plural(outages.length, 'connection')} lost and restored: ${outages[0].reason}.`);
}

function* objectives(run: Measurements, limiter: Limiter): Generator<Evidence> {
  const { expect, publishers, consumers, pattern } = run.workload;
  if (expect.throughputAtLeast !== undefined) {
    const side = consumers.count > 0 ? 'consumed' : publishers.confirms ? 'confirmed' : 'published';
    const met = run.rate[side] >= expect.throughputAtLeast;
    const ours = !met && limiter.kind === 'generator';
    const text = `${formatRate(run.rate[side])} ${side}, against at least ${formatRate(expect.throughputAtLeast)}`;
    yield found(
      'throughputAtLeast',
      met ? 'passed' : ours ? 'invalid' : 'failed',
      `${text}${ours ? ', but the generator was the limit' : ''}.`,
    );
  }

  const kind = pattern === 'request-reply' ? 'roundTrip' : consumers.count > 0 ? 'endToEnd' : 'confirm';
  const label = { roundTrip: 'Round-trip', endToEnd: 'End-to-end', confirm: 'Confirm' }[kind];
  const latency = run.latencyMicros[kind];
  for (const [check, at, tail] of LATENCY_GOALS) {
    const goal = expect[check];
    if (goal === undefined) continue;
    if (!latency?.count) {
      yield found(check, 'invalid', `No latency was measured to set against ${goal}.`);
      continue;
    }
    const limit = millis(goal) * 1000;
    const text = `${label} ${at.replace('p999', 'p99.9')} was ${formatMicros(latency[at])}, against below ${goal}`;
    const own = kind === 'confirm' ? 0 : run.latencyMicros.ownLag[at];
    // Messages that were never sent or never delivered have no latency, and would have had the worst.
    const absent =
      missedShare(run) + (kind === 'confirm' ? 0 : run.messages.queued / (run.messages.queued + latency.count));
    if (latency[at] < limit && absent > tail)
      yield found(check, 'failed', `${text}, but too many messages were still waiting at the end.`);
    else if (latency[at] < limit) yield found(check, 'passed', `${text}.`);
    else if (latency[at] - own < limit)
      yield found(check, 'invalid', `${text}, but ${formatMicros(own)} of that was the generator's own lag.`);
    else yield found(check, 'failed', `${text}.`);
  }
}

function* remarks(run: Measurements, { notes }: Circumstances): Generator<Evidence> {
  const { messages, workload, stop } = run;
  const remark = (check: string, when: unknown, text: string) => (when ? [found(check, 'note', text)] : []);
  yield* remark(
    'embedded',
    run.broker.embedded,
    "These are the embedded broker's figures. Give --url to measure your own.",
  );
  yield* remark(
    'latency',
    !run.latencyComparable && workload.publishers.count > 0,
    workload.pattern === 'backlog'
      ? 'The messages waited in a backlog, so their latency is not comparable with that of other runs.'
      : 'The run was flat out, so its latency is mostly queueing and is not comparable. Set a rate to measure latency.',
  );
  yield* remark(
    'stop',
    stop.reason === 'interrupted' || stop.reason === 'full',
    stop.detail ?? 'The run was stopped by request.',
  );
  yield* remark(
    'schedule',
    messages.missedSchedule,
    `${plural(messages.missedSchedule, 'message')} fell due but had not been sent by the end.`,
  );
  yield* remark(
    'unconfirmed',
    workload.consumers.count === 0 && !workload.publishers.confirms,
    'With no confirms and no consumers, nothing shows that a message reached a queue.',
  );
  yield* remark('refused', messages.refused, `The broker refused ${plural(messages.refused, 'message')}.`);
  yield* remark('returned', messages.returned, `${plural(messages.returned, 'message')} came back unroutable.`);
  yield* remark(
    'inDoubt',
    messages.inDoubt,
    `${plural(messages.inDoubt, 'message')} got no outcome; ${formatCount(messages.inDoubtConsumed)} of them arrived.`,
  );
  yield* remark(
    'otherRuns',
    messages.otherRuns,
    `${plural(messages.otherRuns, 'message')} left by other load runs: consumed, and not counted.`,
  );
  yield* notes.map((text) => found('broker', 'note', text));
}

export function judge(
  run: Measurements,
  circumstances: Circumstances,
): Pick<RunResult, 'verdict' | 'evidence' | 'limiter'> {
  const limiter = findLimiter(run);
  const evidence = [
    ...validity(run, circumstances),
    ...objectives(run, limiter),
    ...accounting(run, circumstances),
    ...availability(run),
    ...remarks(run, circumstances),
  ];
  // A generator that was slow invalidates the rates and the latencies, but a message that was lost is still lost.
  const hasLoss = evidence.some(({ check, outcome }) => check === 'noMessagesLost' && outcome === 'failed');
  const decisive = hasLoss ? evidence.filter(({ check }) => !SPEED_CHECKS.includes(check)) : evidence;
  return { verdict: worstOf(decisive.map(({ outcome }) => outcome)), evidence, limiter };
}
