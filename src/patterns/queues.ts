/** Queue declarations for `consume` and `messages`. */

import {
  type ExchangeOptions,
  type QueueDeclaration,
  type QueueOptions,
  type QueueRules,
  queueRuleNames,
  type Session,
  type Table,
} from '../client/index.js';
import { AmqpError } from '../support/errors.js';
import { checkKeys } from '../support/options.js';

export interface Binding {
  exchange: string;
  /** Declares the exchange, durable and of this type. Left out, it must exist. */
  exchangeType?: ExchangeOptions['type'];
  /** One binding is made for each key. */
  key?: string | readonly string[] | undefined;
  arguments?: Table | undefined;
}

export interface DeclarationOptions extends QueueRules {
  bind?: Binding | readonly Binding[] | undefined;
  arguments?: Table | undefined;
}

/** A queue for one consumer alone, which goes with it. What is published during a break is missed. */
export function exclusiveQueue(options: DeclarationOptions = {}): QueueDeclaration {
  const bindings = bindingsIn(options, []);
  const { bind: _, ...given } = options;
  const spec = { ...given, exclusive: true, autoDelete: true };
  return {
    async declare(session, previous) {
      // Recovery may have made the earlier one again, and a second would leave that to fill unread.
      const isRestored = previous !== undefined && (await exists(session, previous));
      const queue = isRestored ? previous : (await session.declareQueue('', spec)).name;
      await bind(session, queue, bindings).catch(async (error) => {
        // With no consumer ever, it would not delete itself.
        if (!isRestored) await session.deleteQueue(queue).catch(() => {});
        throw error;
      });
      return queue;
    },
  };
}

/** A durable queue that any number of consumers share, and that keeps messages while they are all away. */
export function sharedQueue(
  name: string,
  options: DeclarationOptions & Pick<QueueOptions, 'type'> = {},
): QueueDeclaration {
  if (!name) throw new AmqpError('INVALID_ARGUMENT', 'link', 'a shared queue needs a name');
  const bindings = bindingsIn(options, ['type']);
  const { bind: _, ...spec } = options;
  const isPlain = Object.values(spec).every((value) => value === undefined);
  return {
    async declare(session) {
      await session.declareQueue(name, spec).catch((error: AmqpError) => {
        // Brokers without declarations make a plain durable queue on first use.
        if (error.code !== 'UNSUPPORTED' || !isPlain) throw error;
      });
      await bind(session, name, bindings);
      return name;
    },
  };
}

function bindingsIn(options: DeclarationOptions, otherKeys: string[]): Binding[] {
  checkKeys('queue options', options, ['bind', ...otherKeys, ...queueRuleNames, 'arguments'], 'link');
  const bindings = [options.bind ?? []].flat();
  for (const each of bindings) checkKeys('a binding', each, ['exchange', 'exchangeType', 'key', 'arguments'], 'link');
  return bindings;
}

async function bind(session: Session, queue: string, bindings: Binding[]): Promise<void> {
  for (const { exchange, exchangeType, key: keys, arguments: table } of bindings) {
    if (exchangeType !== undefined) await session.declareExchange(exchange, { type: exchangeType });
    for (const key of [keys].flat()) await session.bindQueue({ queue, exchange, key, arguments: table });
  }
}

function exists(session: Session, queue: string): Promise<boolean> {
  return session.checkQueue(queue).then(
    () => true,
    (error: AmqpError) => (['NOT_FOUND', 'RESOURCE_LOCKED'].includes(error.code) ? false : Promise.reject(error)),
  );
}
