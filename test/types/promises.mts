// What the published types promise. Nothing here runs: it must compile, and each marked line must not.
import {
  type Connection,
  connect,
  type FailurePolicy,
  json,
  openRequester,
  type Publisher,
  type Session,
  text,
} from 'amqpwire';
import { z } from 'zod';

interface Order {
  cents: number;
}
interface Tracing {
  traceparent: string;
}
const queue = { queue: 'q' };
const on091 = await (await connect('', { protocol: '0-9-1' })).openSession();
const on10 = await (await connect('', { protocol: '1.0' })).openSession();

// What only one protocol has compiles only on that one.
await on091.get('q');
(await on10.consume(queue, () => {}, { credit: 'manual' })).grant(1);
// @ts-expect-error
await on10.get('q');
// @ts-expect-error
(await on091.consume(queue, () => {})).grant(1);
// @ts-expect-error
on091.messages(queue).drain();
// @ts-expect-error
await on091.consume(queue, () => {}, { browse: true });
// @ts-expect-error
await (await on10.publisher(queue)).send({ body: '', appId: 'a' });

// A negotiated connection takes what both have, and narrows.
const negotiated = await connect('');
const either = await negotiated.openSession();
await either.consume(queue, ({ value }) => value.toUpperCase(), { decode: text });
await openRequester(negotiated, queue);
// @ts-expect-error
await either.get('q');
if (negotiated.protocol === '0-9-1') await (await negotiated.openSession()).get('q');
else (await negotiated.openSession()).messages(queue).grant(1);
export const general: [Connection, Session, Publisher] = [
  await connect('', { protocol: '1.0' }),
  on10,
  await on091.publisher(queue),
];

// A value has a type only if something decodes it.
await on091.consume(queue, ({ value }) => value.cents, { decode: json<Order> });
await on091.consume<Order>(queue, ({ value }) => value.cents, { decode: json });
// @ts-expect-error
await on091.consume<Order>(queue, ({ value }) => value.cents);
// @ts-expect-error
await on091.consume<Order>(queue, ({ value }) => value.cents, { prefetch: 1 });
// @ts-expect-error
on091.messages<Order>(queue);

// An encoder or a schema types what is sent.
const schema = z.object({ cents: z.string().transform(Number) });
await on10.consume(queue, ({ value }) => value.cents.toFixed(), { decode: schema });
await (await on091.publisher(queue, { encode: schema })).send({ value: { cents: '1' }, appId: 'a' });
const orders = await on10.publisher(queue, { encode: json<Order> });
await orders.send({ value: { cents: 1 }, subject: 's' });
// @ts-expect-error
await orders.send({ value: { cents: '1' } });
// @ts-expect-error
await orders.send({ body: '{}' });
// @ts-expect-error
await (await on091.publisher(queue, { encode: text })).send({ value: 1 });

// A handle cannot be made by hand.
// @ts-expect-error
new (await import('amqpwire')).Publisher();

// A received message can be sent on.
const publisher = await on091.publisher(queue);
declare const headers: Tracing;
for await (const { message } of on091.messages(queue)) {
  await publisher.send(message);
  await publisher.send({ ...message, ttl: 5000 });
  await publisher.send(message.toObject());
  await publisher.send({ body: { ...message }.body, headers });
}

export const policy: FailurePolicy = {
  async handle({ delivery }) {
    delivery.reject();
  },
};
