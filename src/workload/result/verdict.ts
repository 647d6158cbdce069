// The verdict asks what became of each message that fell due. Each check gives a piece of evidence, and the worst
// decides. "Invalid" outranks "failed" only if it casts doubt on that failure: a lost message is lost even if the
// generator was slow or the run was cut short.
import { millis } from '../spec/units.js';
import { formatCount, formatDuration, plural } from './format.js';
import { invalidates, sum, worstOf } from './helpers.js';
import { findLimiter, generatorBehind, type Measurements } from './limiter.js';
import { found, objectives } from './objectives.js';
import type { Evidence, Receipts, RunResult } from './schema.js';

/** What the parts know that the figures do not show. */
export interface Circumstances {
  missingShards: number[];
  /** Why some messages are unaccounted for. */
  doubts: string[];
  /** Where a loss could hide among messages that are counted as queued or dropped. */
  blindSpots: string[];
  notes: string[];
}

/** Checks whose failure does not depend on the generator's speed, on the run's length, or on a complete ledger. */
const FAILURES_OF_SERVICE = ['noMessagesLost', 'errorRateBelow', 'service', 'downtimeBelow', 'outages'];

/** Why nothing was measured, if nothing was. A broker that takes no message at all has been measured: it fails. */
function emptiness({ workload, messages, mirror, window, rate, stop, service }: Measurements): string | undefined {
  const { published, returned, refused, notSent, inDoubt } = messages;
  const reached = (receipts: Receipts) =>
    receipts.consumed + receipts.dropped + receipts.queued + receipts.withheld > 0;
  if (window.endMs <= window.startMs && rate.consumed === 0) {
    return `The run ${stop.reason === 'interrupted' ? 'was stopped' : 'ended'} before its measured window began.`;
  }
  if (workload.publishers.count === 0) return messages.consumed === 0 ? 'No message arrived.' : undefined;
  if (published === 0) return service.gaps.length > 0 ? undefined : 'No message was sent.';
  if (returned === published) return 'Every message came back unroutable: no queue is bound for its key.';
  const taken = published - returned - refused - notSent - inDoubt;
  if (taken === 0 || workload.consumers.count === 0 || service.gaps.length > 0) return undefined;
  if (!reached(messages)) return `The broker took ${plural(taken, 'message')}, but they reached nobody.`;
  return mirror && !reached(mirror) ? 'No message reached the mirror.' : undefined;
}

/** Reasons for which nothing in the run can be believed. */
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
}

function* completeness(run: Measurements): Generator<Evidence> {
  const { stop, workload, window } = run;
  const count = workload.messages ?? workload.consumers.messages;
  const length = Number.isFinite(millis(workload.runFor)) ? workload.runFor : count && plural(count, 'message');
  if (stop.reason === 'full') yield found('length', 'failed', stop.detail ?? 'The broker would take no more.');
  if (stop.reason === 'interrupted' && length) {
    const after = formatDuration(window.endMs - window.startMs);
    const text = `The run was stopped by request after ${after}, short of its ${length}. A run that is meant to be stopped needs runFor: forever.`;
    yield found('length', 'invalid', text);
  } else if (stop.reason === 'interrupted') yield found('stop', 'note', 'The run was stopped by request.');

  const behind = !invalidates(stop) && generatorBehind(run);
  const advice = 'Lower the rate, or spread the run over more threads or machines.';
  if (behind) yield found('generatorLagBelow', 'invalid', `${behind} ${advice}`);
}

function* accounting(run: Measurements, { doubts, blindSpots }: Circumstances): Generator<Evidence> {
  const { expect, publishers, consumers, topology } = run.workload;
  const queues = Object.entries({ '': run.messages, ' on the mirror': run.mirror, ' among the replies': run.replies });
  const total = (key: keyof Receipts) => sum(queues, ([, receipts]) => receipts?.[key] ?? 0);
  const list = (key: keyof Receipts, what: string) =>
    `${queues.flatMap(([where, receipts]) => (receipts?.[key] ? `${plural(receipts[key], 'message')} ${what}${where}` : [])).join('; ')}`;

  if (publishers.count > 0) {
    const [tolerated, demanded] = [expect.noMessagesLost === false, expect.noMessagesLost === true];
    if (total('lost') > 0) {
      const what = consumers.count > 0 ? 'lost' : 'vanished from a queue that nobody consumed';
      const hint =
        topology.declare && !topology.reuse
          ? ''
          : ' If the queue has a length limit, a TTL or a delivery limit, give it in topology.arguments.';
      yield found('noMessagesLost', tolerated ? 'note' : 'failed', `${list('lost', what)}.${hint}`);
    }
    if (total('unaccounted') > 0) {
      // A run without consumers often feeds someone else's, so it is not expected to know.
      const excused = tolerated || (consumers.count === 0 && !demanded);
      const text = `${list('unaccounted', 'unaccounted for')}: ${doubts.join('; ')}.`;
      yield found('noMessagesLost', excused ? 'note' : 'invalid', text);
    }
    if (total('lost') + total('unaccounted') === 0) {
      const text = `The run cannot tell whether a message was lost: ${blindSpots.join('; ')}.`;
      if (blindSpots.length > 0) yield found('lossUnknown', demanded ? 'invalid' : 'note', text);
      else if (total('consumed') + total('queued') + total('withheld') > 0)
        yield found('noMessagesLost', 'passed', `No ${publishers.confirms ? 'confirmed ' : ''}message was lost.`);
    }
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

function* connections({ outages, nodes = [] }: Measurements): Generator<Evidence> {
  const gone = outages.filter((outage) => outage.restoredAtMs === undefined);
  if (gone[0])
    yield found('outages', 'failed', `${plural(gone.length, 'connection')} never came back: ${gone[0].reason}.`);
  else if (outages[0])
    yield found('outages', 'note', `${plural(outages.length, 'connection')} lost and restored: ${outages[0].reason}.`);
  for (const { node, error } of nodes)
    if (error !== undefined) yield found('nodes', 'note', `The listed node ${node} never let a client in: ${error}.`);
}

function* remarks(run: Measurements, { notes }: Circumstances): Generator<Evidence> {
  const { messages, workload } = run;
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
    'inDoubt',
    messages.inDoubt,
    `${plural(messages.inDoubt, 'message')} got no outcome; ${formatCount(messages.inDoubtConsumed)} unconfirmed arrived.`,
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
  const fatal = [...validity(run, circumstances)];
  const evidence = [
    ...fatal,
    ...completeness(run),
    ...objectives(run, limiter),
    ...accounting(run, circumstances),
    ...connections(run),
    ...remarks(run, circumstances),
  ];
  const serviceFailed = evidence.some(
    ({ check, outcome }) => outcome === 'failed' && FAILURES_OF_SERVICE.includes(check),
  );
  const verdict = serviceFailed && fatal.length === 0 ? 'failed' : worstOf(evidence.map(({ outcome }) => outcome));
  return { verdict, evidence, limiter };
}
