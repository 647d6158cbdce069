import type { z } from 'zod';
import { redactUrl } from '../../index.js';
import { redactManagement } from '../management/url.js';
import { checkAcrossFlows, checkFlow } from './checks.js';
import { type KeyPath, type Problem, WorkloadError } from './error.js';
import { explain } from './explain.js';
import { flowsOf, mapBrokers } from './flows.js';
import {
  type Flow,
  flowSchema,
  type Subscriber,
  type SuiteSpec,
  type Workload,
  type WorkloadSpec,
  workloadSchema,
} from './schema.js';
import { isNamedForRun, resolveArguments, resolveTopology } from './topology.js';
import { millis } from './units.js';

const DEFAULT_SIZE = 1024;
const SCHEME = /^(amqps?|wss?):\/\//i;

type Tree = Record<string, unknown>;
const isTree = (value: unknown): value is Tree => typeof value === 'object' && value !== null && !Array.isArray(value);
const plain = (value: unknown) => (isTree(value) && typeof value.toJSON === 'function' ? value.toJSON() : value);

/** Maps merge key by key; anything else, a list too, is replaced. A null, which is YAML's empty value, unsets. */
function merge(base: unknown, over: unknown): unknown {
  const top = plain(over);
  if (top === undefined) return base;
  if (!isTree(top)) return top ?? undefined;
  const merged = new Map(Object.entries(isTree(base) ? base : {}));
  for (const [key, value] of Object.entries(top)) merged.set(key, merge(merged.get(key), value));
  return Object.fromEntries([...merged].filter(([, value]) => value !== undefined));
}

function checkBrokers(broker: Workload['broker'], path: KeyPath, problems: Problem[]): void {
  // The URL is never echoed, since it may hold a password.
  const urls = [broker ?? []].flat();
  const refuse = (message: string) => problems.push({ path: [...path, 'broker'], message });
  if (!urls.every((url) => SCHEME.test(url))) refuse('expected a URL, such as amqp://user:password@host');
  else if (!urls.every((url) => SCHEME.test(redactUrl(url))))
    refuse(
      'not a valid URL: check its port and parameters, and write @ / ? # % in a password or vhost as %40 %2F %3F %23 %25',
    );
}

const FLOW_KEYS = Object.keys(flowSchema.shape).filter((key) => key !== 'name');

/** Hands the top level's settings down to each flow, and each flow's to its subscribers. */
function inherit(spec: Tree): Tree {
  const { flows, subscribers, consumers, expect } = spec;
  if (Array.isArray(flows)) {
    const handed = Object.fromEntries(FLOW_KEYS.map((key) => [key, spec[key]]));
    const kept = Object.entries(spec).filter(([key]) => !FLOW_KEYS.includes(key));
    return {
      ...Object.fromEntries(kept),
      // A backlog changes the phases of the whole run, and the protocol is also that of the declarations.
      ...(merge({}, { pattern: spec.pattern, protocol: spec.protocol }) as Tree),
      flows: flows.map((flow) => (isTree(flow) ? inherit(merge(merge({}, handed), flow) as Tree) : flow)),
    };
  }
  if (!Array.isArray(subscribers)) return spec;
  // These two are about the flow as a whole.
  const goals = isTree(expect) ? { ...expect, throughputAtLeast: undefined, connectP99Below: undefined } : undefined;
  const handed = merge({}, { consumers, expect: goals });
  return { ...spec, subscribers: subscribers.map((one) => (isTree(one) ? merge(handed, one) : one)) };
}

/** Where an inherited value was written, so that its mistake is told once and on the right line. */
function writtenAt(spec: unknown, path: KeyPath): KeyPath {
  const without = (steps: KeyPath, list: string) => {
    const at = steps.indexOf(list);
    return at >= 0 && steps.length > at + 2 && steps[at + 2] !== 'name' ? steps.toSpliced(at, 2) : steps;
  };
  const places = [path, without(path, 'subscribers')].flatMap((one) => [one, without(one, 'flows')]);
  return places.find((place) => valueAt(spec, place) !== undefined) ?? path;
}

function resolveFlow(given: z.output<typeof flowSchema>, named: boolean, problems: Problem[]): Flow {
  const { publishers, subscribers: listed, ...rest } = given;
  const topology = resolveTopology(given.topology, problems, {
    flow: named ? given.name : undefined,
    ownKeys: publishers.routingKey !== undefined || publishers.replay !== undefined,
    hasSubscribers: listed !== undefined,
  });
  const subscribers = listed?.map((one, index): Subscriber => {
    const refuse = (key: string, message: string) =>
      problems.push({ path: ['subscribers', index, ...key.split('/')], message });
    const isBound = one.deadLetterOf === undefined;
    return {
      ...one,
      queue: one.queue || `${topology.queue}.${one.name}`,
      queueType: one.queueType ?? topology.queueType,
      // A TTL or a length limit that was meant for the bound queues would drop the dead letters too.
      arguments: resolveArguments({ ...(isBound && topology.arguments), ...one.arguments }, refuse),
      ...(isBound && {
        bindingKey: one.bindingKey ?? topology.bindingKey,
        bindingArguments: one.bindingArguments ?? topology.bindingArguments,
      }),
    };
  });
  // Filling a named queue is pointless if the queue is then removed.
  const fills = !listed && given.consumers.count === 0 && !isNamedForRun(topology.queue);
  const sized = typeof publishers.body === 'object' || publishers.replay !== undefined;
  return {
    ...rest,
    topology: { ...topology, keep: topology.keep ?? fills },
    publishers: sized ? publishers : { ...publishers, messageSize: publishers.messageSize ?? DEFAULT_SIZE },
    ...(subscribers && { subscribers }),
    ...(subscribers?.length === 0 && { consumers: { ...given.consumers, count: 0 } }),
  };
}

function isCounted(flow: Flow): boolean {
  const readers = (flow.subscribers ?? [flow]).filter(({ consumers }) => consumers.count > 0);
  return flow.messages !== undefined || (readers.length > 0 && readers.every(({ consumers }) => consumers.messages));
}

const stepsMs = ({ publishers: { rate, startAfter = '0s' } }: Flow) =>
  Array.isArray(rate) ? rate.reduce((sum, step) => sum + millis(step.for), millis(startAfter)) : 0;

function checkWorkload(workload: Workload, problems: Problem[]): void {
  checkBrokers(workload.broker, [], problems);
  flowsOf(workload).forEach((flow, index) => {
    const own = checkFlow(flow);
    for (const side of ['publishers', 'consumers'] as const) checkBrokers(flow[side].broker, [side], own);
    for (const [at, { consumers }] of flow.subscribers?.entries() ?? [])
      checkBrokers(consumers.broker, ['subscribers', at, 'consumers'], own);
    problems.push(...(workload.flows ? inFlow(index, own) : own));
  });
  problems.push(...checkAcrossFlows(workload));
}

const inFlow = (index: number, problems: Problem[]) =>
  problems.map(({ path, message }) => ({ path: ['flows', index, ...path], message }));

/** Validates one workload and fills in its defaults. */
export function resolveWorkload(spec: WorkloadSpec): Workload {
  const written = merge({}, spec) as Tree;
  const refusal = (problems: Problem[]) =>
    new WorkloadError(problems.map(({ path, message }) => ({ path: writtenAt(written, path), message })));
  const parsed = workloadSchema.safeParse(inherit(written), { reportInput: true });
  if (!parsed.success) throw refusal(explain(parsed.error.issues));
  const problems: Problem[] = [];
  const { flows: listed, subscribers: _resolvedBelow, ...given } = parsed.data;
  const top = resolveFlow(parsed.data, false, problems);
  const flows = listed?.map((flow, index) => {
    const own: Problem[] = [];
    const resolved = resolveFlow(flow, true, own);
    problems.push(...inFlow(index, own));
    return resolved;
  });
  const counted = (flows ?? [top]).every(isCounted);
  const oneRound = Math.max(...(flows ?? [top]).map(stepsMs)) - millis(given.warmup);
  const open = counted || given.stopWhenIdle !== undefined;
  const workload: Workload = {
    ...given,
    ...top,
    // The default size must not be handed down to a flow that sends files, when this is resolved again.
    ...(flows && { publishers: given.publishers, flows }),
    runFor: given.runFor ?? (open ? 'forever' : oneRound > 0 ? `${oneRound / 1000}s` : '10s'),
    drainFor: given.drainFor ?? (counted || given.pattern === 'backlog' ? 'forever' : '30s'),
  };
  checkWorkload(workload, problems);
  if (workload.broker === undefined) {
    mapBrokers(workload, () => {
      const message = 'publishers or consumers name a broker, so name the one on which the topology is declared';
      problems.push({ path: ['broker'], message });
      return undefined;
    });
  }
  if (problems.length > 0) throw refusal(problems);
  return workload;
}

export const valueAt = (tree: unknown, path: KeyPath): unknown =>
  path.reduce<unknown>(
    (node, key) => (typeof node === 'object' && node !== null ? (node as Tree)[key] : undefined),
    tree,
  );

/** Resolves each variation over the top level, with `overrides` over both. */
export function resolveSuite(spec: SuiteSpec, overrides: WorkloadSpec = {}): Workload[] {
  if (!isTree(spec))
    throw new WorkloadError('a workload is a set of keys and values, such as publishers: { rate: 1000 }');
  const { workloads, $schema: _forEditors, ...top } = spec as SuiteSpec & { $schema?: string };
  const base = merge({}, top);
  if (workloads === undefined) return [resolveWorkload(merge(base, overrides) as WorkloadSpec)];
  if (!Array.isArray(workloads) || workloads.length === 0 || !workloads.every(isTree)) {
    throw new WorkloadError([
      { path: ['workloads'], message: 'expected a list of variations, such as - name: quorum' },
    ]);
  }

  const problems: Problem[] = [];
  const resolved: Workload[] = [];
  workloads.forEach((variation: WorkloadSpec, index) => {
    const name = variation.name ?? `${top.name ?? 'run'}-${index + 1}`;
    try {
      if (resolved.some((earlier) => earlier.name === String(name))) {
        throw new WorkloadError([{ path: ['name'], message: `two variations are called "${name}"` }]);
      }
      resolved.push(resolveWorkload([variation, overrides, { name }].reduce(merge, base) as WorkloadSpec));
    } catch (error) {
      if (!(error instanceof WorkloadError)) throw error;
      for (const { path, message } of error.problems) {
        const inherited =
          valueAt(overrides, path) !== undefined ||
          (valueAt(variation, path) === undefined && valueAt(base, path) !== undefined);
        problems.push({ path: inherited ? path : ['workloads', index, ...path], message });
      }
    }
  });
  if (problems.length > 0) throw new WorkloadError(problems);
  return resolved;
}

export function withoutPasswords(given: Workload): Workload {
  const workload = given.management ? { ...given, management: redactManagement(given.management) } : given;
  return mapBrokers(workload, (urls) =>
    typeof urls === 'string' ? redactUrl(urls) : urls.map((url) => redactUrl(url)),
  );
}
