// The verdict asks what became of each message that fell due. Each check gives a piece of evidence, and the worst
// decides. "Invalid" outranks "failed" only if it casts doubt on that failure: a lost message is lost even if the
// generator was slow or the run was cut short.
import { sharesOut } from '../spec/flows.js';
import { millis } from '../spec/units.js';
import { formatCount, formatDuration, plural } from './format.js';
import { invalidates, sum, worstOf } from './helpers.js';
import { findLimiter, generatorBehind, type Measurements } from './limiter.js';
import { churn, errorRate, found, objectives, throughput } from './objectives.js';
import type { Evidence, FlowResult, Limiter, Receipts, RunResult } from './schema.js';

/** What the parts know that the figures do not show. */
export interface Circumstances {
  missingShards: number[];
  /** Why some messages are unaccounted for. */
  doubts: string[];
  /** Where a loss could hide among messages that are counted as queued or dropped. */
  blindSpots: string[];
  notes: string[];
  /** It is a flow or a subscriber, so what is true of the whole run is not said again. */
  member?: boolean;
  /** It is a subscriber that none of its flow's messages were for. */
  unaddressed?: boolean;
}

/** Checks whose failure does not depend on the generator's speed, on the run's length, or on a complete ledger. */
const FAILURES_OF_SERVICE = ['noMessagesLost', 'errorRateBelow', 'service', 'downtimeBelow', 'outages'];

/** Checks that a flow or a subscriber only repeats, if the whole has the same outcome. */
const ABOUT_THE_WHOLE = new Set([
  ...['shards', 'foreign', 'unrouted', 'client-failed', 'late-start', 'length', 'stop', 'generatorLagBelow'],
  ...['outages', 'nodes', 'latency', 'inDoubt', 'otherRuns'],
]);

/** Why nothing was measured, if nothing was. A broker that takes no message at all has been measured: it fails. */
function emptiness(run: Measurements, member = false): string | undefined {
  const { workload, messages, mirror, window, rate, stop, service, churn } = run;
  const { published, returned, refused, notSent, inDoubt } = messages;
  const reached = (receipts: Receipts) =>
    receipts.consumed + receipts.dropped + receipts.queued + receipts.withheld > 0;
  if (window.endMs <= window.startMs && rate.consumed === 0) {
    return `The run ${stop.reason === 'interrupted' ? 'was stopped' : 'ended'} before its measured window began.`;
  }
  if (workload.publishers.count + workload.consumers.count === 0 && churn) return undefined;
  if (workload.publishers.count === 0) return messages.consumed === 0 ? 'No message arrived.' : undefined;
  if (published === 0) return service.gaps.length > 0 ? undefined : 'No message was sent.';
  if (returned === published) return 'Every message came back unroutable: no queue is bound for its key.';
  const taken = published - returned - refused - notSent - inDoubt;
  if (taken === 0 || workload.consumers.count === 0 || service.gaps.length > 0) return undefined;
  // A rare subscriber may lose all of its few messages. If the run made the bindings itself, that is a loss like any other.
  if (member && workload.topology.declare && !workload.topology.reuse) return undefined;
  if (!reached(messages)) return `The broker took ${plural(taken, 'message')}, but they reached nobody.`;
  return mirror && !reached(mirror) ? 'No message reached the mirror.' : undefined;
}

/** Reasons for which nothing in the run can be believed. */
function* validity(
  run: Measurements,
  { missingShards, member }: Circumstances,
  checkEmptiness = true,
): Generator<Evidence> {
  if (missingShards.length > 0) {
    yield found('shards', 'invalid', `No result from shard ${missingShards.map((index) => index + 1).join(', ')}.`);
  }
  if (invalidates(run.stop)) {
    yield found(run.stop.reason, 'invalid', run.stop.detail ?? run.stop.reason);
    return;
  }
  const empty = checkEmptiness && emptiness(run, member);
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

  // Each flow has its own tolerance for lag.
  const behind = !invalidates(stop) && !workload.flows && generatorBehind(run);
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

function* remarks(run: Measurements, { notes, member }: Circumstances): Generator<Evidence> {
  const { messages, workload } = run;
  const remark = (check: string, when: unknown, text: string) => (when ? [found(check, 'note', text)] : []);
  yield* remark(
    'embedded',
    run.broker.embedded && !member,
    "These are the embedded broker's figures. Give --url to measure your own.",
  );
  yield* remark(
    'latency',
    !run.latencyComparable && workload.publishers.count > 0 && !workload.flows,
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

type Judgement = Pick<RunResult, 'verdict' | 'evidence' | 'limiter'>;

function decide(evidence: readonly Evidence[], fatal: readonly Evidence[]): Judgement['verdict'] {
  const serviceFailed = evidence.some(
    ({ check, outcome }) => outcome === 'failed' && FAILURES_OF_SERVICE.includes(check),
  );
  return serviceFailed && fatal.length === 0 ? 'failed' : worstOf(evidence.map(({ outcome }) => outcome));
}

export function judge(run: Measurements, circumstances: Circumstances): Judgement {
  const limiter = findLimiter(run);
  const { unaddressed } = circumstances;
  const fatal = [...validity(run, circumstances, !unaddressed)];
  const evidence = [
    ...fatal,
    ...completeness(run),
    ...(unaddressed
      ? [found('unaddressed', 'note', 'No message was meant for it.'), ...throughput(run, limiter)]
      : [...objectives(run, limiter), ...accounting(run, circumstances)]),
    ...connections(run),
    ...remarks(run, circumstances),
  ];
  return { verdict: decide(evidence, fatal), evidence, limiter };
}

type Member = Pick<FlowResult, 'name' | 'evidence' | 'limiter' | 'verdict'>;

/** Of each check and outcome, this many members are quoted. */
const MOST_QUOTED = 3;
const OUTCOME_ORDER = ['failed', 'invalid', 'passed', 'note'];

/** The members' evidence under their names. What all of them say in the same words is said once. */
function quote(members: readonly Member[]): Evidence[] {
  const groups = new Map<string, (Evidence & { name: string })[]>();
  for (const { name, evidence = [] } of members) {
    for (const one of evidence) {
      const key = `${one.check} ${one.outcome}`;
      if (!groups.has(key)) groups.set(key, []);
      groups.get(key)?.push({ ...one, name });
    }
  }
  const quoted = [...groups.values()].flatMap((group) => {
    const [{ check, outcome, text }] = group as [(typeof group)[number]];
    if (members.length > 1 && group.length === members.length && group.every((one) => one.text === text))
      return found(check, outcome, text);
    const rest = group.length - MOST_QUOTED;
    return [
      ...group.slice(0, MOST_QUOTED).map((one) => found(check, outcome, `${one.name}: ${one.text}`)),
      ...(rest > 0
        ? [found(check, outcome, `The check ${check} had this outcome elsewhere too: see each flow and subscriber.`)]
        : []),
    ];
  });
  const distinct = new Map(quoted.map((one) => [`${one.outcome} ${one.text}`, one]));
  return [...distinct.values()].sort((a, b) => OUTCOME_ORDER.indexOf(a.outcome) - OUTCOME_ORDER.indexOf(b.outcome));
}

/** What limited the first member that anything did, with those that did not pass first. */
function limiterAmong(run: Measurements, members: readonly Member[]): Limiter {
  const whole = findLimiter(run);
  const limited = members.filter(({ limiter }) => limiter && limiter.kind !== 'none');
  const first = limited.find(({ verdict }) => verdict !== 'passed') ?? limited[0];
  if (first?.limiter === undefined || whole.kind === 'generator') return whole;
  return { kind: first.limiter.kind, text: `${first.name}: ${first.limiter.text}` };
}

/**
 * The verdict of a run from those of its flows, or of a flow from those of its subscribers. Each member answers for its
 * own messages by its own objectives, so a small one cannot hide in the total.
 */
export function judgeTogether(run: Measurements, circumstances: Circumstances, members: readonly Member[]): Judgement {
  const { workload, messages } = run;
  const limiter = limiterAmong(run, members);
  const fatal = [...validity(run, circumstances, false)];
  // A message that was returned, or that a sharing exchange refused, was for no subscriber in particular.
  const forNobody = messages.returned > 0 || (sharesOut(workload) && run.service.failed > 0);
  const own = [
    ...fatal,
    ...completeness(run),
    ...(workload.flows ? [] : [...(forNobody ? errorRate(run) : []), ...throughput(run, limiter), ...churn(run)]),
    ...connections(run),
    ...remarks(run, circumstances),
  ];
  const said = (one: Evidence) =>
    own.some(({ check, outcome }) => check === one.check && outcome === one.outcome && ABOUT_THE_WHOLE.has(check));
  const theirs = members.map((member) => ({ ...member, evidence: member.evidence?.filter((one) => !said(one)) }));
  const quoted = quote(theirs);
  const notes = own.filter(({ outcome }) => outcome === 'note');
  const evidence = [...own.filter(({ outcome }) => outcome !== 'note'), ...quoted, ...notes];
  // The failures of an invalid member are not to be believed.
  const believed = members.flatMap(({ verdict, evidence = [] }) =>
    evidence.filter(({ outcome }) => verdict !== 'invalid' || outcome === 'invalid'),
  );
  return { verdict: decide([...own, ...believed], fatal), evidence, limiter };
}
