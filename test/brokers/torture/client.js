// The program under torture. It reads steps from its input and starts each without waiting for the one before to end.
// It writes down all that happens, and judges nothing. It never calls process.exit.
import { createInterface } from 'node:readline';
import { setTimeout as delay } from 'node:timers/promises';
import { AmqpError, connect, sharedQueue } from '../../../dist/index.js';
import { fingerprint, now } from './journal.js';

const stage = JSON.parse(process.argv[2]);
const queues = Object.fromEntries(stage.queues.map((queue) => [queue.label, queue]));
const RETRY_DELAY = { min: 1, max: 10 };

const note = (event, facts) => console.log(JSON.stringify({ at: now(), event, ...facts }));
const describe = (error) =>
  error instanceof AmqpError ? { code: error.code, message: error.message } : { code: 'FOREIGN', message: error.stack };

let serial = 0;

/** Writes down a promise of the client's and what became of it. Resolves to undefined if it rejects. */
async function call(name, start, facts = {}) {
  const number = ++serial;
  note('call', { call: number, name, ...facts });
  try {
    const result = await start();
    note('settled', { call: number, id: facts.id, ...(result instanceof Error && describe(result)) });
    return result;
  } catch (error) {
    note('settled', { call: number, id: facts.id, ...describe(error) });
  }
}

function close(kind, handle, deadline) {
  if (handle) return call(`${kind}.close`, () => handle.close({ timeout: deadline }), { deadline });
}

/** What is open, by its place in the plan. A handle leaves its place when it ends, and the next step opens another. */
class Handles extends Map {
  /** How many of any kind are being opened. */
  static opening = 0;

  constructor(kind) {
    super();
    this.kind = kind;
  }

  open(place, start, facts) {
    const leave = () => this.get(place) === opening && this.delete(place);
    Handles.opening++;
    const opening = call(`open ${this.kind}`, start, { place, ...facts }).then((handle) => {
      Handles.opening--;
      if (handle) call(`${this.kind}.closed`, () => handle.closed, { place }).then(leave);
      else leave();
      return handle;
    });
    this.set(place, opening);
    return opening;
  }

  async close(place, deadline) {
    const opening = this.get(place);
    this.delete(place);
    await close(this.kind, await opening, deadline);
  }
}

const connections = new Handles('connection');
const sessions = new Handles('session');
const publishers = new Handles('publisher');
const consumers = new Handles('consumer');
const queueOf = new WeakMap();
const publisherNumbers = new WeakMap();

function theConnection() {
  const options = {
    protocol: stage.protocol,
    recovery: { minDelay: 5, maxDelay: 50 },
    onStateChange: (state, error) => state === 'recovering' && note('break', describe(error)),
    onError: (error) => error.code !== 'HANDLER_FAILED' && note('error', describe(error)),
  };
  return connections.get(1) ?? connections.open(1, () => connect(stage.url, options));
}

const sessionAt = (place) =>
  sessions.get(place) ?? sessions.open(place, async () => (await theConnection())?.openSession());

async function provokeRefusal(session) {
  if (!stage.refusedTarget) return;
  const publisher = await call('open refused publisher', () => session?.publisher(stage.refusedTarget));
  if (publisher) await call('refused send', () => publisher.send({ body: 'nowhere' }));
  await close('publisher', publisher);
}

const runs = new Map();

/** Treats a message as its header says. Resolves to true if it is done with, and is to be accepted. */
async function handle(delivery, session, sink) {
  const { message } = delivery;
  const id = message.messageId;
  const { failures, millis, finale } = JSON.parse(message.headers.treatment);
  const run = (runs.get(id) ?? 0) + 1;
  runs.set(id, run);
  const { routingKey: key, deliveryCount } = delivery;
  note('run', { id, run, key: stage.hasKeys ? key : undefined, deliveryCount, print: fingerprint(message.toObject()) });

  if (run <= failures) throw new Error('as planned');
  if (millis) await delay(millis);
  if (finale === 'sendOn') await call('send from a handler', () => sink.send({ body: id }), { by: id });
  if (finale === 'provokeRefusal') await provokeRefusal(session);
  if (finale === 'reject') return void note('rejected', { id, taken: delivery.reject() });
  if (finale === 'requeueOnce' && run === failures + 1) return void note('requeued', { id, taken: delivery.requeue() });
  return () => note('handled', { id, run });
}

const sourceOf = ({ source, declaration }) => (declaration ? sharedQueue(source.queue, declaration) : source);

/** Puts a new consumer in a place, while the one that was there closes. */
function replaceConsumer({ session: place, consumer, queue }, start) {
  void consumers.close(consumer);
  const open = async () => {
    const session = await sessionAt(place);
    const sink = await session?.publisher(stage.sink);
    const opened =
      sink && (await start(session, sourceOf(queues[queue]), (delivery) => handle(delivery, session, sink)));
    if (opened) queueOf.set(opened, queue);
    return opened;
  };
  return consumers.open(consumer, open, { queue, session: place });
}

const actions = {
  async send({ session, queue, atLeastOnce, messages }) {
    const place = `${session}/${queue}/${atLeastOnce}`;
    const open = async () => (await sessionAt(session))?.publisher(queues[queue].target, { atLeastOnce });
    const publisher = await (publishers.get(place) ?? publishers.open(place, open));
    if (!publisher) return;
    if (!publisherNumbers.has(publisher)) publisherNumbers.set(publisher, ++serial);
    for (const { key, size, treatment } of messages) {
      const id = `m${++serial}`;
      const headers = { ...stage.headers, treatment: JSON.stringify(treatment) };
      const message = {
        body: Buffer.alloc(size, id),
        messageId: id,
        contentType: 'text/plain',
        durable: true,
        headers,
      };
      if (stage.hasKeys) message.key = key;
      const facts = { id, queue, key: message.key, publisher: publisherNumbers.get(publisher), atLeastOnce };
      void call('send', () => publisher.send(message), { ...facts, print: fingerprint(message) });
      // The buffer is the caller's again as soon as the call returns.
      message.body.fill(0);
    }
  },

  consume(step) {
    const options = { prefetch: step.prefetch, concurrency: step.concurrency, retryDelay: RETRY_DELAY };
    replaceConsumer(step, (session, source, treat) =>
      session.consume(source, async (delivery) => (await treat(delivery))?.(), options),
    );
  },

  loop(step) {
    async function iterate(loop, treat) {
      let taken = 0;
      for await (const delivery of loop) {
        const noteHandled = await treat(delivery).catch((error) => delivery.fail(error));
        if (noteHandled && delivery.accept()) noteHandled();
        if (++taken === step.breakAfter) break;
      }
    }
    replaceConsumer(step, async (session, source, treat) => {
      const loop = session.messages(source, { prefetch: step.prefetch, retryDelay: RETRY_DELAY });
      void call('loop', () => iterate(loop, treat));
      await loop.ready();
      return loop;
    });
  },

  async pause({ consumer }) {
    note('pause', { place: consumer });
    (await consumers.get(consumer))?.pause();
  },

  async resume({ consumer }) {
    note('resume', { place: consumer });
    (await consumers.get(consumer))?.resume();
  },

  closeConsumer: ({ consumer, deadline }) => consumers.close(consumer, deadline),

  closePublisher({ session, deadline }) {
    const place = [...publishers.keys()].find((each) => each.startsWith(`${session}/`));
    return publishers.close(place, deadline);
  },

  closeSession: ({ session, deadline }) => sessions.close(session, deadline),

  closeConnection: ({ deadline }) => connections.close(1, deadline),

  provokeRefusal: async ({ session }) => provokeRefusal(await sessionAt(session)),

  async consumeRefused({ session: place }) {
    const session = await sessionAt(place);
    const [source, options] = stage.refusedConsumer;
    await call('open refused consumer', () => session?.consume(source, () => {}, options));
  },

  async health() {
    note('health', (await theConnection())?.health());
  },

  async resumeAll() {
    const open = (await Promise.all(consumers.values())).filter(Boolean);
    for (const consumer of open) consumer.resume();
    const health = (await theConnection())?.health() ?? { ok: false };
    note('status', { health, consumed: open.map((consumer) => queueOf.get(consumer)) });
  },
};

note('started');
for await (const line of createInterface(process.stdin)) {
  const step = JSON.parse(line);
  void actions[step.action](step);
  // On a slow machine the steps would otherwise run ahead, and close each handle before it has done anything.
  for (let waits = 0; Handles.opening > 4 && waits < 50; waits++) await delay(5);
  console.log('next');
}
await connections.close(1);
