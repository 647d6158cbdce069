// node totals.js
// echo '{"customer": "a", "cents": 250}' | amqpwire send --exchange orders --key order.placed
// Keeps a running total for each customer. What is not an order ends up on the parking queue, with the reason.
import { connect, json, retryPolicy, sharedQueue } from 'amqpwire';

const { AMQP_URL = 'amqp://localhost', QUEUE = 'order-totals', EXCHANGE: exchange = 'orders' } = process.env;
const parkOn = `${QUEUE}.parked`;

function decodeOrder(body) {
  const order = json(body);
  if (typeof order?.customer !== 'string' || !Number.isInteger(order.cents)) throw new TypeError('not an order');
  return order;
}

const totals = new Map();
function add({ value: { customer, cents } }) {
  totals.set(customer, (totals.get(customer) ?? 0) + cents);
  console.log(JSON.stringify({ customer, total: totals.get(customer) }));
}

const connection = await connect(AMQP_URL, { onError: (error) => console.error(error.message) });
const session = await connection.openSession();
await session.declareQueue(parkOn);
await session.consume(sharedQueue(QUEUE, { bind: { exchange, exchangeType: 'topic', key: 'order.*' } }), add, {
  decode: decodeOrder,
  retry: retryPolicy({ attempts: 5, parkOn }),
});
process.once('SIGINT', () => connection.close());
console.log('waiting for orders');
