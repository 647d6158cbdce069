import { expect, onTestFinished } from 'vitest';
import { connect } from '../../src/index.js';
import { activemq, artemis, rabbitmq, uniqueName } from '../support/brokers.js';

export const rabbit091 = { label: 'RabbitMQ 0-9-1', broker: rabbitmq, protocol: '0-9-1' };
export const rabbit10 = { label: 'RabbitMQ 1.0', broker: rabbitmq, protocol: '1.0' };
export const classic10 = { label: 'ActiveMQ', broker: activemq, protocol: '1.0' };
export const artemis10 = { label: 'Artemis', broker: artemis, protocol: '1.0' };
export type Setup = typeof rabbit091;

export const rabbits = [rabbit091, rabbit10];
export const jms = [classic10, artemis10];
export const all10 = [rabbit10, ...jms];
export const all = [rabbit091, ...all10];

export const range = (count: number) => Array.from({ length: count }, (_, index) => index);
export const texts = (deliveries) => deliveries.map(({ message }) => message.body.toString());
export const fails = (promise, code, rest = {}) => expect(promise).rejects.toMatchObject({ code, ...rest });
export const eventually = (read) => expect.poll(read, { timeout: 20_000, interval: 20 });

/** The next `count` deliveries of a message stream. */
export async function take(stream, count = 1) {
  const deliveries = [];
  while (deliveries.length < count) deliveries.push((await stream.next()).value);
  return deliveries;
}

/** What one test uses on one broker. All of it is closed or deleted when the test ends. */
export class Rig {
  readonly broker;
  readonly protocol;
  readonly isRabbit: boolean;
  /** What the connections gave to `onError`. */
  readonly errors = [];
  private readonly connections = [];
  private readonly cleanUps = [];
  private shared;

  constructor({ broker, protocol }: Setup) {
    this.broker = broker;
    this.protocol = protocol;
    this.isRabbit = broker === rabbitmq;
    onTestFinished(async () => {
      await Promise.all(this.connections.map((connection) => connection.close({ timeout: 1000 })));
      if (this.cleanUps.length === 0) return;
      const connection = await connect(broker.url);
      const session = await connection.openSession();
      for (const cleanUp of this.cleanUps) await cleanUp(session);
      await connection.close();
    });
  }

  async connect(options = {}, url = this.broker.url) {
    const onError = (error) => this.errors.push(error);
    const connection = await connect(url, {
      protocol: this.protocol,
      recovery: { refusalTimeout: 0 },
      onError,
      ...options,
    });
    this.connections.push(connection);
    return connection;
  }

  /** A connection whose frames are kept, decoded, as `sent(kind)` and `received(kind)`. */
  async traced(options = {}) {
    const events = [];
    const connection = await this.connect({ ...options, trace: (event) => events.push(event) });
    const frames = (direction) => (kind) =>
      events
        .filter((event) => event.direction === direction)
        .map(({ frame }) => frame.method ?? frame.performative ?? { kind: frame.type })
        .filter((frame) => frame.kind === kind);
    return { connection, session: await connection.openSession(), events, sent: frames('out'), received: frames('in') };
  }

  /** A new session on the connection that the test's other sessions share. */
  async session(options = {}) {
    this.shared ??= this.connect();
    return (await this.shared).openSession(options);
  }

  /** A fresh queue's name. Only RabbitMQ needs it declared. */
  async queue(options = {}, name = uniqueName('queue')) {
    if (!this.isRabbit) return name;
    this.cleanUps.push((session) => session.deleteQueue(name));
    await this.briefly((session) => session.declareQueue(name, options));
    return name;
  }

  async exchange(options = {}, name = uniqueName('exchange')) {
    if (!this.isRabbit) return name;
    this.cleanUps.push((session) => session.deleteExchange(name));
    await this.briefly((session) => session.declareExchange(name, options));
    return name;
  }

  /** Sends messages, or bodies, and waits until the broker has them all. */
  send(queue: string, ...messages) {
    return this.briefly(async (session) => {
      const publisher = await session.publisher({ queue });
      await Promise.all(messages.map((each) => publisher.send(typeof each === 'string' ? { body: each } : each)));
    });
  }

  /** Takes and accepts the next `count` messages. */
  receive(queue: string, count = 1) {
    return this.briefly(async (session) => {
      const deliveries = await take(session.messages({ queue }, { prefetch: count }), count);
      for (const delivery of deliveries) delivery.accept();
      return deliveries;
    });
  }

  /** Empties a queue that has no other consumer, and gives its bodies. A marker shows where it ends. */
  async contents(queue: string) {
    await this.send(queue, 'the end');
    return this.briefly(async (session) => {
      const bodies = [];
      for await (const delivery of session.messages({ queue })) {
        delivery.accept();
        if (texts([delivery])[0] === 'the end') break;
        bodies.push(...texts([delivery]));
      }
      return bodies;
    });
  }

  private async briefly(work) {
    const session = await this.session();
    const result = await work(session);
    await session.close();
    return result;
  }
}
