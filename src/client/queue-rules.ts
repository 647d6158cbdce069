/** Turns a queue's named options into RabbitMQ's queue arguments. */
import type { Table } from '../codec/values.js';
import type { QueueOptions, QueueRules } from '../dialects/topology.js';
import { invalidArgument } from '../support/errors.js';
import { checkChoice, checkName, checkRange } from '../support/options.js';

type Check = (name: string, value: never) => string | number | boolean;

const text: Check = (name, value) => checkName(name, value, 'session');
const whole =
  (least: number, most = Number.MAX_SAFE_INTEGER): Check =>
  (name, value) =>
    checkRange(name, value, least, most, 'session');
const oneOf =
  (...choices: (string | boolean)[]): Check =>
  (name, value) =>
    checkChoice(name, value, choices, 'session');

const RULES: Record<keyof QueueRules, [argument: string, check: Check]> = {
  deadLetterExchange: ['x-dead-letter-exchange', text],
  deadLetterRoutingKey: ['x-dead-letter-routing-key', text],
  deadLetterStrategy: ['x-dead-letter-strategy', oneOf('at-most-once', 'at-least-once')],
  messageTtl: ['x-message-ttl', whole(0)],
  expires: ['x-expires', whole(1)],
  maxLength: ['x-max-length', whole(0)],
  maxLengthBytes: ['x-max-length-bytes', whole(0)],
  overflow: ['x-overflow', oneOf('drop-head', 'reject-publish', 'reject-publish-dlx')],
  maxPriority: ['x-max-priority', whole(1, 255)],
  deliveryLimit: ['x-delivery-limit', whole(-1)],
  singleActiveConsumer: ['x-single-active-consumer', oneOf(true, false)],
};

/** The keys of `QueueRules`. */
export const queueRuleNames = Object.keys(RULES) as readonly (keyof QueueRules)[];

/** Adds the rules that are given to `table`, and returns it. */
export function withRules(table: Table, options: QueueOptions): Table {
  for (const name of queueRuleNames.filter((each) => options[each] !== undefined)) {
    const [argument, check] = RULES[name];
    if (table[argument] !== undefined) throw invalidArgument(`give ${name} or ${argument}, not both`, 'session');
    table[argument] = check(name, options[name] as never);
  }
  // RabbitMQ takes both of these, notes in its log that it cannot obey, and then drops messages.
  if (options.deadLetterStrategy === 'at-least-once' && table['x-overflow'] !== 'reject-publish') {
    throw invalidArgument("deadLetterStrategy: 'at-least-once' needs overflow: 'reject-publish'", 'session');
  }
  if (options.overflow === 'reject-publish-dlx' && (options.type ?? table['x-queue-type']) === 'quorum') {
    throw invalidArgument("a quorum queue has no overflow: 'reject-publish-dlx'; use 'reject-publish'", 'session');
  }
  return table;
}
