import { type QueueRules, type Session, sharedQueue } from 'amqpwire';

export const EVENTS = 'shop';
export const PARKED = 'shop.parked';
const DEAD_NOTICES = 'shop.dead-notices';
const DAY = 86_400_000;

/** Dead letters go to this queue, and stay where they are until it has them. */
function deadLettersTo(queue: string): QueueRules {
  return {
    deadLetterExchange: '',
    deadLetterRoutingKey: queue,
    deadLetterStrategy: 'at-least-once',
    overflow: 'reject-publish',
    // For a message that ends the process each time, and so never comes to a retry policy.
    deliveryLimit: 20,
  };
}

const bind = (key: string) => ({ exchange: EVENTS, exchangeType: 'topic', key });

export const billing = sharedQueue('shop.billing', {
  type: 'quorum',
  bind: bind('order.placed'),
  ...deadLettersTo(PARKED),
  // A backlog this long refuses new orders, which tells the shop that something is wrong.
  maxLength: 1_000_000,
});

export const ledger = sharedQueue('shop.ledger', {
  type: 'quorum',
  bind: bind('order.paid'),
  ...deadLettersTo(PARKED),
});

export const notices = sharedQueue('shop.notices', {
  type: 'quorum',
  bind: bind('order.*'),
  ...deadLettersTo(DEAD_NOTICES),
  messageTtl: DAY,
  // Two processes that shared the queue could not keep an order's notices in sequence.
  singleActiveConsumer: true,
});

export const deadNotices = sharedQueue(DEAD_NOTICES);

/** Everything must be bound before the first order is handled, or its `order.paid` could miss a queue. */
export async function declareAll(session: Session): Promise<void> {
  await session.declareQueue(PARKED, { type: 'quorum', deliveryLimit: -1 });
  for (const queue of [deadNotices, notices, ledger, billing]) await queue.declare(session);
}
