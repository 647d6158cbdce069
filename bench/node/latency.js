import { messagesOf } from '../messages.js';

/** Times `step` over and over, one at a time. `after` gets its result and is not timed. */
async function timeSteps({ warmup, measure }, step, after) {
  let total = 0;
  async function stretch(millis) {
    const micros = [];
    const end = performance.now() + millis;
    for (let start = performance.now(); start < end; start = performance.now()) {
      const result = await step();
      micros.push((performance.now() - start) * 1000);
      total++;
      if (after) await after(result);
    }
    return micros;
  }
  await stretch(warmup);
  const micros = Float64Array.from(await stretch(measure)).sort();
  const percentile = (share) => micros[Math.ceil(micros.length * share) - 1];
  return { messages: micros.length, total, p50: percentile(0.5), p99: percentile(0.99) };
}

const openSession = async (client, spec) => (await client.connect(spec)).openSession();

/** Starts a consumer, and returns a function that waits for its next delivery. */
async function arrivals(session, spec) {
  let wake;
  await session.consume(spec, (delivery) => wake?.(delivery));
  return () =>
    new Promise((resolve) => {
      wake = resolve;
    });
}

export async function send(client, spec) {
  const [message] = messagesOf(spec);
  const sendOne = await (await openSession(client, spec)).publisher(spec);
  return timeSteps(spec, () => sendOne(message));
}

/** With a prefetch of 1, the time from one delivery to the next. */
export async function receive(client, spec) {
  return timeSteps(spec, await arrivals(await openSession(client, spec), spec));
}

/** From sending a request to holding both its confirm and the reply, which is the null peer's echo. */
export async function request(client, spec) {
  const [{ body }] = messagesOf(spec);
  const session = await openSession(client, spec);
  const nextReply = await arrivals(session, spec);
  const sendOne = await session.publisher(spec);
  let requests = 0;
  return timeSteps(spec, async () => {
    const correlationId = `request-${requests++}`;
    const [reply] = await Promise.all([nextReply(), sendOne({ body, correlationId, replyTo: spec.queue })]);
    if (client.fields(reply).correlationId !== correlationId) throw new Error(`wrong reply to ${correlationId}`);
  });
}

/** What a program writes for itself on a client without a requester: correlation and a timeout. */
async function handMadeRequester(client, connection, spec) {
  const session = await connection.openSession();
  const calls = new Map();
  await session.consume(spec, (reply) => calls.get(client.fields(reply).correlationId)?.(reply));
  const sendOne = await session.publisher(spec);
  let requests = 0;
  return ({ body }) =>
    new Promise((resolve, reject) => {
      const correlationId = `request-${requests++}`;
      const timer = setTimeout(reject, 30_000);
      calls.set(correlationId, (reply) => {
        clearTimeout(timer);
        calls.delete(correlationId);
        resolve(reply);
      });
      sendOne({ body, correlationId, replyTo: spec.queue }).catch(reject);
    });
}

/** From a requester's call to its reply. */
export async function call(client, spec) {
  const [message] = messagesOf(spec);
  const connection = await client.connect(spec);
  const ask = await (connection.requester?.(spec) ?? handMadeRequester(client, connection, spec));
  return timeSteps(spec, () => ask(message));
}

/** From nothing to an open session. */
export function connect(client, spec) {
  const open = async () => {
    const connection = await client.connect(spec);
    await connection.openSession();
    return connection;
  };
  return timeSteps(spec, open, (connection) => connection.close());
}
