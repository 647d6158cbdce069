// A flow, or one subscriber of it, is itself a workload. That lets one engine run them and one verdict judge them.
import { routingOf } from './routing.js';
import type { Subscriber, Workload } from './schema.js';

/** A workload without `flows` is its own only flow. */
export function flowsOf(workload: Workload): Workload[] {
  const { flows, ...shared } = workload;
  return flows?.map((flow) => ({ ...shared, ...flow })) ?? [workload];
}

/** The flow as it would be if this subscriber's queue were its only one. */
export function subscriberOf(flow: Workload, subscriber: Subscriber): Workload {
  const { subscribers: _all, churn: _churn, ...shared } = flow;
  const { name, queue, queueType, bindingKey = '', bindingArguments = {}, consumers, expect } = subscriber;
  const topology = { ...flow.topology, queue, queueType, arguments: subscriber.arguments, bindingArguments };
  return { ...shared, name, consumers, expect, topology: { ...topology, bindingKey: [bindingKey].flat().join(', ') } };
}

/** Each subscriber of each flow, and each flow that names none. */
export const subscribersOf = (workload: Workload): Workload[] =>
  flowsOf(workload).flatMap((flow) => flow.subscribers?.map((one) => subscriberOf(flow, one)) ?? flow);

/** Whether the workload names flows or subscribers, which then each get a verdict and a time series. */
export const hasMembers = ({ flows, subscribers }: Workload): boolean =>
  flows !== undefined || subscribers !== undefined;

export const hasPublishers = (workload: Workload): boolean =>
  (workload.flows ?? [workload]).some(({ publishers }) => publishers.count > 0);

export const hasConsumers = (workload: Workload): boolean =>
  (workload.flows ?? [workload]).some((flow) =>
    (flow.subscribers ?? [flow]).some(({ consumers }) => consumers.count > 0),
  );

/** Whether the subscribers split the messages among them in a way that only the broker knows. */
export const sharesOut = ({ topology, subscribers }: Workload): boolean =>
  subscribers !== undefined && routingOf(topology) === 'one';

type Urls = Workload['broker'];

/** The workload with each of its brokers changed. */
export function mapBrokers(workload: Workload, change: (urls: NonNullable<Urls>) => Urls): Workload {
  const visit = <Node extends object>(node: Node): Node => {
    const entries = Object.entries(node).map(([key, value]) => {
      if (value === undefined) return [key, value];
      if (key === 'broker') return [key, change(value)];
      if (key === 'flows' || key === 'subscribers') return [key, value.map(visit)];
      return [key, key === 'publishers' || key === 'consumers' ? visit(value) : value];
    });
    return Object.fromEntries(entries);
  };
  return visit(workload);
}

/** Shards may reach one broker by different addresses, so they are compared without them. */
export const withoutBrokers = (workload: Workload): Workload =>
  mapBrokers({ ...workload, management: undefined }, () => undefined);
