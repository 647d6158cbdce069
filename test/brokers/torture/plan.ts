// What a seed stands for: the steps of one round. The same seed gives the same steps, though not the same timing.
import fc from 'fast-check';

const STEPS = 400;
const SESSIONS = 6;
const CONSUMERS = 12;

const { constant, constantFrom, integer, record } = fc;
const between = (min, max) => integer({ min, max });
const weighted = (...pairs) => fc.oneof(...pairs.map(([weight, arbitrary]) => ({ weight, arbitrary })));
const rarely = (usual, rare) => weighted([7, constant(usual)], [1, rare]);
const step = (action, fields = {}) => record({ action: constant(action), wait: between(0, 15), ...fields });

const session = between(1, SESSIONS);
const consumer = between(1, CONSUMERS);
/** With a deadline this short, a close may abandon handlers. */
const deadline = rarely(undefined, between(1, 20));

/** What a handler does with a message: it throws `failures` times, and then does `finale`. */
function treatment({ ordered, deliveryLimit }) {
  const finale = weighted([20, constant('return')], [2, constant('sendOn')], [1, constant('provokeRefusal')]);
  const sound = record({ failures: constant(0), millis: rarely(0, between(1, 40)), finale });
  // A message that goes back is overtaken, so order is promised only while nothing fails.
  if (ordered) return sound;
  const failures = weighted([3, between(0, 2)], [1, between(3, deliveryLimit ? 30 : 13)]);
  return weighted([7, sound], [1, record({ failures, finale: constantFrom('return', 'reject', 'requeueOnce') })]);
}

function send(queue) {
  const message = record({
    key: constantFrom('order.placed', 'order.paid', 'order.sent.late'),
    size: weighted([30, between(0, 200)], [4, constant(4096)], [1, constantFrom(65_536, 200_000)]),
    treatment: treatment(queue),
  });
  const messages = fc.array(message, { minLength: 1, maxLength: 30, size: 'max' });
  return step('send', { session, queue: constant(queue.label), atLeastOnce: rarely(false, constant(true)), messages });
}

function consume({ label, ordered }) {
  // A quorum queue puts what comes back behind what came back before, so unequal prefetches would reorder it.
  const prefetch = ordered ? constant(undefined) : constantFrom(undefined, undefined, 1, 5, 100);
  const common = { session, consumer, queue: constant(label), prefetch };
  return weighted(
    [3, step('consume', { ...common, concurrency: ordered ? constant(1) : constantFrom(1, 1, 4, 50) })],
    [1, step('loop', { ...common, breakAfter: constantFrom(1, 3, 20, 1000) })],
  );
}

const calls = (queues) =>
  weighted(
    [70, fc.oneof(...queues.map(send))],
    [45, fc.oneof(...queues.map(consume))],
    [10, step('pause', { consumer })],
    [20, step('resume', { consumer })],
    [6, step('closeConsumer', { consumer, deadline })],
    [4, step('closePublisher', { session, deadline })],
    [4, step('closeSession', { session, deadline })],
    [2, step('closeConnection', { deadline })],
    [8, step('provokeRefusal', { session })],
    [4, step('consumeRefused', { session })],
    [4, step('health')],
  );

const faults = (brokerFaults) =>
  step('fault', {
    kind: constantFrom('cut', 'cutAfter', 'cutAfter', 'outage', 'strand', 'stall', ...brokerFaults),
    millis: between(20, 300),
    bytes: between(1, 5000),
    direction: constantFrom('toBroker', 'toClient'),
  });

export function planFor(seed, { queues, faults: brokerFaults }) {
  // A fault excuses a second delivery, so the rounds without any are the strictest.
  const faultsInHundred = [0, 1, 4][Math.abs(seed) % 3];
  const anyStep = weighted(
    [100 - faultsInHundred, calls(queues)],
    [faultsInHundred, faults(Object.keys(brokerFaults))],
  );
  const plan = record({
    steps: fc.array(anyStep, { minLength: STEPS, maxLength: STEPS }),
    // The round either lets its consumers finish their queues, or closes in the thick of things.
    drains: fc.boolean(),
  });
  return fc.sample(plan, { seed, numRuns: 1, unbiased: true })[0];
}
