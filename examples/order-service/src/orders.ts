import { z } from 'zod';

/** The body of every `order.*` event. */
export const Order = z.object({ id: z.string().min(1).max(100), cents: z.number().int().positive() });
export type Order = z.infer<typeof Order>;

/** The body of `ledger.written`. */
export const LedgerEntry = z.object({ orders: z.array(z.string()) });

/** The world outside the broker. A crash or a break repeats a message, so each of these must be safe to repeat. */
export interface Backend {
  charge(order: Order): Promise<void>;
  /** Tells the customer of an event, such as `order.shipped`. */
  notify(event: string, order: Order): Promise<void>;
  /** Resolves once all are on disk. */
  record(orders: Order[]): Promise<void>;
}

/** No later attempt would succeed. */
export class Declined extends Error {
  override readonly name = 'Declined';
}
