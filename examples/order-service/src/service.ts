/** Charges for each order that is placed, keeps a ledger of payments, and tells customers what happens to their orders. */
import { type Connection, consumeBatches, deathsOf, retryHistory, retryPolicy, type Session } from 'amqpwire';
import { type Backend, Declined, LedgerEntry, Order } from './orders.js';
import { billing, deadNotices, declareAll, EVENTS, ledger, notices, PARKED } from './topology.js';

export interface Settings {
  backend: Backend;
  /** The delays between attempts at a charge. */
  schedule: readonly string[];
  log(line: string): void;
}

/** Resolves once it is consuming. Closing the connection stops it, after the work in hand. */
export async function startService(connection: Connection, settings: Settings): Promise<void> {
  const session = await connection.openSession();
  await declareAll(session);
  await keepLedger(session, settings);
  await sendNotices(session, settings);
  await chargeOrders(session, settings);
}

/** The payment provider may be away for an hour, so the broker holds the orders that wait for it. */
async function chargeOrders(session: Session, { backend, schedule, log }: Settings): Promise<void> {
  const paid = await session.publisher({ exchange: EVENTS, key: 'order.paid' }, { encode: Order });
  await session.consume(
    billing,
    async ({ value: order, message }) => {
      const history = retryHistory(message);
      if (history?.error !== undefined) log(`charging ${order.id} again, after ${history.error}`);
      await backend.charge(order);
      await paid.send({ value: order, messageId: `${order.id}.paid` });
    },
    {
      decode: Order,
      concurrency: 10,
      retry: retryPolicy({ schedule, parkOn: PARKED, retryIf: (error) => !(error instanceof Declined) }),
    },
  );
}

/** One write to disk serves many payments. */
async function keepLedger(session: Session, { backend }: Settings): Promise<void> {
  // Nobody need be listening to this yet.
  const written = await session.publisher(
    { exchange: EVENTS, key: 'ledger.written' },
    { encode: LedgerEntry, gzip: true, mandatory: false },
  );
  await consumeBatches(
    session,
    ledger,
    async (deliveries) => {
      const orders = deliveries.map(({ value }) => value);
      await backend.record(orders);
      await written.send({ value: { orders: orders.map(({ id }) => id) } });
    },
    { decode: Order, maxSize: 100, maxWait: 200, retry: retryPolicy({ attempts: 10, parkOn: PARKED }) },
  );
}

/** A customer must not hear that an order has shipped before hearing that it was placed. */
async function sendNotices(session: Session, { backend, log }: Settings): Promise<void> {
  await session.consume(notices, ({ routingKey = '', value }) => backend.notify(routingKey, value), {
    decode: Order,
    concurrency: 10,
    orderBy: ({ value }) => value.id,
    retry: retryPolicy({ attempts: 3, finally: 'reject' }),
  });
  await session.consume(deadNotices, ({ message }) => {
    const [death] = deathsOf(message);
    log(`a notice of ${death?.routingKeys[0]} was not sent: ${death?.reason}`);
  });
}
