import { type Problem, WorkloadError } from './error.js';
import { explain } from './explain.js';
import { type Topology, type TopologySpec, topologySchema } from './schema.js';
import { isNamedForRun, resolveTopology } from './topology.js';

/** Builds a workload's `topology`. Each step returns a new builder, so that one can be the base of several. */
export class TopologyBuilder {
  readonly #spec: TopologySpec;

  constructor(spec: TopologySpec = {}) {
    this.#spec = spec;
  }

  /** The type defaults to direct. */
  exchange(name: string, type?: Topology['exchangeType']): TopologyBuilder {
    return this.#with({ exchange: name, exchangeType: type });
  }

  queue(name: string): TopologyBuilder {
    return this.#with({ queue: name });
  }

  classic(): TopologyBuilder {
    return this.#with({ queueType: 'classic' });
  }

  quorum(): TopologyBuilder {
    return this.#with({ queueType: 'quorum' });
  }

  stream(): TopologyBuilder {
    return this.#with({ queueType: 'stream' });
  }

  boundTo(exchange: string, bindingKey?: string, bindingArguments?: TopologySpec['bindingArguments']): TopologyBuilder {
    const named = this.#spec.exchange;
    if (named !== undefined && named !== exchange) {
      throw new WorkloadError(`boundTo("${exchange}"): a topology has one exchange, and this one's is "${named}"`);
    }
    return this.#with({ exchange, bindingKey, bindingArguments });
  }

  routingKey(key: string): TopologyBuilder {
    return this.#with({ routingKey: key });
  }

  /** Adds one of the queue's arguments. */
  argument(name: string, value: string | number | boolean): TopologyBuilder {
    return this.#with({ arguments: { ...this.#spec.arguments, [name]: value } });
  }

  mirror(queue: string): TopologyBuilder {
    return this.#with({ mirror: queue });
  }

  copies(copies: number | string[]): TopologyBuilder {
    return this.#with({ copies });
  }

  /** Declares nothing. */
  useExisting(): TopologyBuilder {
    return this.#with({ declare: false });
  }

  /** The values with their defaults filled in. Throws if a key cannot route. */
  resolve(): Topology {
    const parsed = topologySchema.safeParse(this.#spec, { reportInput: true });
    if (!parsed.success) throw new WorkloadError(explain(parsed.error.issues, ['topology']));
    const problems: Problem[] = [];
    const resolved = resolveTopology(parsed.data, problems);
    if (problems.length > 0) throw new WorkloadError(problems);
    return resolved;
  }

  /** What was set, as it would be written in a file. */
  toJSON(): TopologySpec {
    return this.#spec;
  }

  toString(): string {
    return describeTopology(this.resolve());
  }

  [Symbol.for('nodejs.util.inspect.custom')](): string {
    return this.toString();
  }

  #with(change: TopologySpec): TopologyBuilder {
    return new TopologyBuilder({ ...this.#spec, ...change });
  }
}

export const topology = (): TopologyBuilder => new TopologyBuilder();

/**
 * One line: the way that a message takes. The types of what the workload does not declare are left out, unless the
 * broker told them. `queues` are the real names, where they are known.
 */
export function describeTopology(
  resolved: Topology,
  queues = [resolved.queue, ...(resolved.extraQueues ?? [])],
  broker: { declarations?: boolean | undefined; queueType?: string | undefined } = {},
): string {
  const { exchange, exchangeType, queueType, routingKey, bindingKey, mirror, declare, reuse } = resolved;
  const known = broker.declarations !== false && declare && !reuse;
  const type = known ? queueType : broker.queueType;
  const start =
    exchange === '' ? 'default exchange' : `"${routingKey}" -> ${known ? `${exchangeType} ` : ''}exchange ${exchange}`;
  if (!declare && isNamedForRun(resolved.queue) && !resolved.queuePerConsumer) return `${start} (existing)`;
  const route = exchange !== '' && declare ? `${start} -> "${bindingKey}"` : start;
  const settings = Object.entries(known ? resolved.arguments : {}).map(([name, value]) => `${name}=${value}`);
  const details = [...settings, ...(mirror ? [`mirror ${mirror}`] : []), ...(declare ? [] : ['existing'])];
  const more = queues.length > 1 ? ` and ${queues.length - 1} more` : '';
  return `${route} -> ${type ? `${type} ` : ''}queue ${queues[0]}${more}${details.length > 0 ? ` (${details.join(', ')})` : ''}`;
}
