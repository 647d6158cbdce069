/**
 * The broker never decodes a message to store it. An `IncomingMessage` points at bytes in a socket's buffer, and each
 * queue copies them into a `Message` of its own. The `Route` says how the message came, and is shared between messages.
 */
import type { Protocol } from '../codec/message.js';
import { Slab } from '../codec/slab.js';
import type { Table } from '../codec/values.js';
import { copy, LastBytes } from './bytes.js';
import type { Page } from './memory.js';
import type { Queue } from './queue.js';

export const MAX_MESSAGE_SIZE = 16 * 2 ** 20;

const NOWHERE = new Slab(new Uint8Array(0));

const NO_KEYS: readonly string[] = [];

export type DeathReason = 'rejected' | 'expired' | 'maxlen' | 'delivery_limit';

export interface Death {
  queue: string;
  reason: DeathReason;
  exchange: string;
  keys: string[];
  /** The message's own TTL, which it lost by this death. */
  ttl: number | undefined;
  count: number;
  first: Date;
  last: Date;
}

/** What has been added to a message since it was published. Deaths are listed latest first. */
export interface History {
  deaths: readonly Death[];
  annotations: Table;
}

/** An exchange and a routing key, shared by all the messages sent to them, with what was worked out for the pair. */
export class Route {
  readonly exchange: string;
  readonly key: string;
  /** More routing keys. Consumers are not told of those in `bcc`. */
  readonly cc: readonly string[];
  readonly bcc: readonly string[];
  readonly history: History | undefined;
  /** Where it leads, for as long as the router is at `version`. */
  queues: readonly Queue[] = [];
  version = -1;
  /** The exchange and the key, encoded once for each protocol's deliveries. */
  encoded091: Slab | undefined = undefined;
  encoded10: Buffer | undefined = undefined;

  constructor(exchange: string, key: string, cc = NO_KEYS, bcc = NO_KEYS, history?: History) {
    this.exchange = exchange;
    this.key = key;
    this.cc = cc;
    this.bcc = bcc;
    this.history = history;
  }
}

/**
 * A message on its way in, still lying in the socket's memory. Each publisher fills one again and again.
 * The head is the 0-9-1 properties, or the 1.0 header and annotations; the rest is the body, or the bare message.
 */
export class IncomingMessage {
  readonly protocol: Protocol;
  headSlab = NOWHERE;
  headStart = 0;
  headEnd = 0;
  restSlab = NOWHERE;
  restStart = 0;
  restEnd = 0;
  /** The last message's bytes up to its body, and what was read from them. */
  readonly last = new LastBytes();
  headers: Table | undefined = undefined;
  ttl: number | undefined = undefined;
  priority = 0;
  to: string | undefined = undefined;
  cc: readonly string[] | undefined = undefined;
  bcc: readonly string[] | undefined = undefined;

  constructor(protocol: Protocol) {
    this.protocol = protocol;
  }

  /** A stored message, to be published again. */
  static from({ protocol, page, start, split, end, priority }: Message, ttl?: number): IncomingMessage {
    const incoming = new IncomingMessage(protocol);
    incoming.setHead(page.slab, start, split);
    incoming.setRest(page.slab, split, end);
    incoming.priority = priority;
    incoming.ttl = ttl;
    return incoming;
  }

  /** The publisher's route, with any more keys that the message names. */
  addKeysTo(route: Route): Route {
    const { cc, bcc } = this;
    return cc === undefined && bcc === undefined ? route : new Route(route.exchange, route.key, cc, bcc);
  }

  setHead(slab: Slab, start: number, end: number): void {
    // Storing an object costs more than comparing, and the slab seldom changes.
    if (this.headSlab !== slab) this.headSlab = slab;
    this.headStart = start;
    this.headEnd = end;
  }

  setRest(slab: Slab, start: number, end: number): void {
    if (this.restSlab !== slab) this.restSlab = slab;
    this.restStart = start;
    this.restEnd = end;
  }

  /** Lets go of the last message's memory, which an idle publisher would otherwise pin. */
  release(): void {
    this.headSlab = NOWHERE;
    this.restSlab = NOWHERE;
    if (this.last.length < 0) this.headers = undefined;
  }
}

/** A message in one queue: its bytes as they came, with the head from `start` and the rest from `split`. */
export class Message {
  readonly protocol: Protocol;
  readonly page: Page;
  readonly start: number;
  readonly split: number;
  readonly end: number;
  /** Its place in the queue, to which it goes back. */
  readonly position: number;
  readonly priority: number;
  expiresAt: number | undefined = undefined;
  route: Route;
  /** How often it has come back, and how often because a delivery failed. */
  returns = 0;
  failures = 0;
  /** Who has it, while it is unsettled. */
  owner: unknown = undefined;

  constructor(incoming: IncomingMessage, route: Route, page: Page, position: number) {
    const { headSlab, headStart, headEnd, restSlab, restStart, restEnd } = incoming;
    this.protocol = incoming.protocol;
    this.page = page;
    this.end = page.filled;
    this.split = this.end - (restEnd - restStart);
    this.start = this.split - (headEnd - headStart);
    this.position = position;
    this.priority = incoming.priority;
    this.route = route;
    copy(headSlab, headStart, headEnd, page.slab, this.start);
    copy(restSlab, restStart, restEnd, page.slab, this.split);
  }
}
