import { FILL, messagesOf } from '../messages.js';
import { Meter } from './meter.js';

async function openSessions(client, spec) {
  const connection = await client.connect(spec);
  return Promise.all(Array.from({ length: spec.sessions }, () => connection.openSession()));
}

/** Keeps `window` sends in flight on each session, by as many loops that each await one send at a time. */
export async function publish(client, spec) {
  const messages = messagesOf(spec);
  const mask = messages.length - 1;
  const values = spec.shape === 'json' && messages.map(({ body }) => JSON.parse(body));
  const messageAt = values ? (n) => ({ body: JSON.stringify(values[n & mask]) }) : (n) => messages[n & mask];
  const sessions = await openSessions(client, spec);
  const senders = await Promise.all(sessions.map((session) => session.publisher(spec)));
  const meter = new Meter(spec, spec.shape === 'mixed' ? messages.length : 1);

  async function lane(send, session) {
    while (meter.count < meter.limit) {
      await send(messageAt(meter.count++));
      meter.shares[session]++;
    }
  }
  return meter.run(() =>
    Promise.all(senders.flatMap((send, session) => Array.from({ length: spec.window }, () => lane(send, session)))),
  );
}

/** Reads a delivery as an application would. Returns the body's length, or 0 if anything in it was wrong. */
function readerOf({ body, text, fields }, shape) {
  const readBody = (delivery) => {
    const bytes = body(delivery);
    return bytes.length > 0 && bytes[bytes.length - 1] === FILL ? bytes.length : 0;
  };
  const readers = {
    string: (delivery) => text(delivery).length,
    json(delivery) {
      const json = text(delivery);
      return JSON.parse(json).id >= 0 ? json.length : 0;
    },
    realistic: (delivery) => (isWhole(fields(delivery)) ? readBody(delivery) : 0),
  };
  return readers[shape] ?? readBody;
}

export function isWhole({ messageId, contentType, timestamp, headers }) {
  const { trace, tenant, sequence, weight, urgent } = headers;
  return (
    Boolean(messageId && contentType && timestamp && trace && tenant && sequence && weight) && urgent !== undefined
  );
}

const HELD = 64;
const FAIL_EVERY = 100;

/** The ways to take deliveries and settle them. */
const styles = {
  callback: (session, spec, handle) => session.consume(spec, handle),
  async: (session, spec, handle) =>
    session.consume(spec, async (delivery) => {
      await undefined;
      handle(delivery);
    }),
  async iterate(session, spec, handle) {
    const { deliveries, accept } = await session.messages(spec);
    void (async () => {
      for await (const delivery of deliveries) {
        handle(delivery);
        accept(delivery);
      }
    })();
  },
  decode: (session, spec, handle) => session.consume(spec, handle),
  retry(session, spec, handle) {
    let attempts = 0;
    return session.consume(spec, (delivery) => {
      if (++attempts % FAIL_EVERY === 0) throw new Error('a passing fault');
      handle(delivery);
    });
  },
  manual(session, spec, handle) {
    const held = [];
    return session.consume(spec, (delivery) => {
      handle(delivery);
      if (held.push(delivery) < HELD) return;
      for (let i = 1; i <= HELD; i++) session.accept(held[(i * 37) % HELD]);
      held.length = 0;
    });
  },
};

export async function consume(client, spec) {
  const { decoded = (delivery) => JSON.parse(client.text(delivery)) } = client;
  const readValue = (delivery) => (decoded(delivery).id >= 0 ? client.body(delivery).length : 0);
  const read = spec.style === 'decode' ? readValue : readerOf(client, spec.shape);
  const meter = new Meter(spec, spec.shape === 'mixed' ? messagesOf(spec).length : 1);
  const start = (session, index) =>
    styles[spec.style](session, spec, (delivery) => {
      meter.bytes += read(delivery);
      meter.shares[index]++;
      meter.add(1);
    });
  await Promise.all((await openSessions(client, spec)).map(start));
  return meter.run();
}
