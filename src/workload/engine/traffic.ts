// What differs from one message of a flow to the next: its body, routing key, priority and headers.
import type { Message, Table } from '../../index.js';
import type { Body } from '../measure/stamp.js';
import type { Workload } from '../spec/schema.js';
import { millis } from '../spec/units.js';
import { choicesOf, type Scalar } from '../spec/varied.js';
import { Bodies, bodyFiles, bodyOf } from './bodies.js';
import { type Captured, readCapture } from './capture.js';
import { Picker, type Random } from './random.js';

type Replayed = Captured & { body: Body; keyIndex: number };

function prepareReplay(file: string): { messages: Replayed[]; keys: string[] } {
  const captured = readCapture(file);
  const zeros = Buffer.alloc(captured.reduce((most, { size }) => Math.max(most, size), 0));
  const bodies = new Map<number, Body>();
  const keys = new Map<string, number>();
  const messages = captured.map((one) => {
    if (!bodies.has(one.size)) bodies.set(one.size, bodyOf(zeros.subarray(0, one.size)));
    if (!keys.has(one.key)) keys.set(one.key, keys.size);
    return { ...one, body: bodies.get(one.size) as Body, keyIndex: keys.get(one.key) as number };
  });
  return { messages, keys: [...keys.keys()] };
}

/** One for each flow in a thread. Its publishers each bring a message, which it fills in again and again. */
export class Traffic {
  /** Every routing key that the publishers choose from; none if they use the topology's. */
  readonly keys: readonly string[];
  /** The place in `keys` of the key that `fill` last chose. */
  keyIndex = 0;
  readonly #publishers: Workload['publishers'];
  readonly #bodies: Bodies;
  readonly #key: Picker<string> | undefined;
  readonly #priority: Picker<number | string> | undefined;
  readonly #headers: { name: string; picker: Picker<Scalar> }[];
  readonly #typedBodies: boolean;
  readonly #replay: Replayed[] | undefined;

  constructor(publishers: Workload['publishers'], flows: number) {
    const { routingKey, properties, headers } = publishers;
    const replay = publishers.replay === undefined ? undefined : prepareReplay(publishers.replay);
    this.#publishers = publishers;
    this.#bodies = new Bodies(publishers, flows);
    this.#key = routingKey === undefined ? undefined : new Picker(choicesOf(routingKey));
    this.#priority = Array.isArray(properties.priority) ? new Picker(choicesOf(properties.priority)) : undefined;
    this.#headers = Object.entries(headers)
      .filter(([, varied]) => typeof varied === 'object')
      .map(([name, varied]) => ({ name, picker: new Picker(choicesOf(varied)) }));
    this.#typedBodies = bodyFiles(publishers).length > 1 || bodyFiles(publishers)[0]?.contentType !== undefined;
    this.#replay = replay?.messages;
    this.keys = replay?.keys ?? this.#key?.values ?? [];
  }

  /** Whether the headers can differ between messages. */
  get variesHeaders(): boolean {
    return this.#headers.length > 0 || this.#replay !== undefined;
  }

  /** A message with all that never changes. */
  blank(): Message {
    const { properties, headers, durable, body } = this.#publishers;
    const { ttl, priority, timestamp, ...plain } = properties;
    const message: Message = { body: undefined, correlationId: undefined, durable, ...plain };
    if (body === 'json') message.contentType ??= 'application/json';
    if (ttl !== undefined) message.ttl = Math.round(millis(ttl));
    if (timestamp !== undefined) message.timestamp = new Date(timestamp);
    if (typeof priority === 'number') message.priority = priority;
    if (Object.keys(headers).length > 0) message.headers = { ...headers } as Table;
    return message;
  }

  /** Makes `message` the flow's message `number`, due `elapsed` microseconds into the run, and returns its body. */
  fill(message: Message, random: Random, number: number, elapsed: number): Body {
    const body = this.#replay ? this.#fillReplayed(message, this.#replay, number) : this.#bodies.next(random, elapsed);
    if (this.#key) {
      this.keyIndex = this.#key.index(random);
      message.key = this.keys[this.keyIndex];
    }
    if (this.#typedBodies) message.contentType = body.contentType;
    if (this.#priority) message.priority = this.#priority.pick(random) as number;
    for (const { name, picker } of this.#headers) (message.headers as Table)[name] = picker.pick(random);
    message.body = body.bytes;
    return body;
  }

  /** The workload's own headers and properties win over the capture's. */
  #fillReplayed(message: Message, replay: Replayed[], number: number): Body {
    const { body, key, keyIndex, headers, priority, contentType } = replay[number % replay.length] as Replayed;
    const own = this.#publishers;
    this.keyIndex = keyIndex;
    message.key = key;
    message.headers = { ...headers, ...own.headers } as Table;
    message.contentType = own.properties.contentType ?? contentType;
    if (own.properties.priority === undefined) message.priority = priority;
    return body;
  }
}
