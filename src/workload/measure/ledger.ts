// Each message has a publisher and a sequence number. The ledger keeps the set of numbers that the broker took and, for
// each queue, the set that was consumed. Their difference is what is missing. A queue that only some
// messages should reach has its own set of those. Ledgers of several parts can be added.
import { deflateSync, inflateSync } from 'node:zlib';
import { SequenceSet, type SequenceSetJson } from './sequence-set.js';

/** What became of one publisher's messages. Those with no outcome yet are in doubt. */
export class Sent {
  published = 0;
  refused = 0;
  returned = 0;
  notSent = 0;
  /** Confirmed; without confirms, written. */
  taken = new SequenceSet();
  /** Refused, returned or not sent. One of these can still arrive, as when one of two queues refuses it. */
  failed = new SequenceSet();
}

/** The messages that one source has had from one publisher. */
export class Seen {
  sequences = new SequenceSet();
  /** For each consumer, the low bits of the highest sequence number so far, plus one. */
  #next = new Int32Array(1);

  /** Whether this consumer has already had a later message from the publisher. */
  isLate(consumer: number, sequence: number): boolean {
    if (consumer >= this.#next.length) {
      const grown = new Int32Array(Math.max(consumer + 1, this.#next.length * 2));
      grown.set(this.#next);
      this.#next = grown;
    }
    const next = this.#next[consumer] as number;
    if (next !== 0 && ((sequence - next) | 0) < 0) return true;
    this.#next[consumer] = sequence + 1;
    return false;
  }
}

const COUNTERS = [
  'consumed',
  'rejected',
  'duplicated',
  'outOfOrder',
  'handlerFailures',
  'otherRuns',
  'foreign',
] as const;

/** What the consumers of one source, which share its messages among them, have had. */
export class Received {
  /** Messages handled, each counted once. */
  consumed = 0;
  /** Thrown away by a failing handler, as the workload asked. */
  rejected = 0;
  duplicated = 0;
  outOfOrder = 0;
  handlerFailures = 0;
  otherRuns = 0;
  foreign = 0;
  /** By tag, then by publisher. */
  readonly seen = new Map<number, Map<number, Seen>>();

  from(tag: number, publisher: number): Seen {
    return entry(entry(this.seen, tag, newPublishers), publisher, newSeen);
  }
}

// Made once, since `from` is called for every message.
const newPublishers = () => new Map<number, Seen>();
const newSeen = () => new Seen();

function entry<Key, Value>(map: Map<Key, Value>, key: Key, create: () => Value): Value {
  let value = map.get(key);
  if (value === undefined) {
    value = create();
    map.set(key, value);
  }
  return value;
}

type SentJson = [
  publisher: number,
  counts: Omit<Sent, 'taken' | 'failed'>,
  taken: SequenceSetJson,
  failed?: SequenceSetJson,
][];

const encodeSent = (all: Map<number, Sent>): SentJson =>
  [...all].map(([publisher, { taken, failed, ...counts }]) => [publisher, counts, taken.toJSON(), failed.toJSON()]);

function absorbSent(all: Map<number, Sent>, json: SentJson): void {
  for (const [publisher, counts, taken, failed = [[], []] as SequenceSetJson] of json) {
    const sets = { taken: SequenceSet.fromJSON(taken), failed: SequenceSet.fromJSON(failed) };
    all.set(publisher, Object.assign(new Sent(), counts, sets));
  }
}

interface LedgerJson {
  sent: SentJson;
  routed?: [source: string, SentJson][];
  received: [source: string, counts: number[], seen: [tag: number, publisher: number, SequenceSetJson][]][];
}

export interface Reconciled {
  /** Taken and not delivered. */
  missing: number;
  /** Delivered without a confirm. */
  untaken: number;
  /** With neither an outcome nor a delivery. */
  inDoubtUnseen: number;
}

/** Every message of one path, by publisher and sequence number. */
export class Ledger {
  readonly tag: number;
  readonly sent = new Map<number, Sent>();
  readonly received = new Map<string, Received>();
  /** By source, for those that should get only some of the messages. */
  readonly #routed = new Map<string, Map<number, Sent>>();

  constructor(tag: number) {
    this.tag = tag;
  }

  publisher(index: number): Sent {
    return entry(this.sent, index, () => new Sent());
  }

  source(id: string): Received {
    return entry(this.received, id, () => new Received());
  }

  /** By publisher, the messages that should reach this source. Asking makes it one that gets only those. */
  routedTo(source: string): Map<number, Sent> {
    return entry(this.#routed, source, () => new Map());
  }

  /** Where a source that has a dead-letter queue notes the messages that it rejects. */
  rejectedBy(source: string): Received {
    return this.source(`${source} rejected`);
  }

  /** Over all the messages, or over those that should reach one source. */
  total(of: (sent: Sent) => number, source = ''): number {
    let sum = 0;
    for (const sent of this.#sentTo(source).values()) sum += of(sent);
    return sum;
  }

  /**
   * A dead-letter queue should get what `origin` rejected, and is known to have been sent whatever else it delivered.
   * Returns how many of those the broker dead-lettered by itself, which `origin` therefore misses.
   */
  traceDeadLetters(origin: string, source: string): number {
    this.#expect(source, [this.rejectedBy(origin), this.source(source)]);
    let unasked = 0;
    for (const [publisher, { taken }] of this.#sentTo(origin)) {
      const arrived = this.source(source).from(this.tag, publisher).sequences;
      const handled = this.source(origin).from(this.tag, publisher).sequences;
      unasked += Math.max(0, arrived.overlap(taken) - arrived.overlap(handled));
    }
    return unasked;
  }

  /** For sources that split the messages among them: each was sent what it delivered. Reconciles them as one. */
  traceShared(sources: readonly string[]): Reconciled {
    const together = this.source('');
    for (const source of sources) {
      this.#expect(source, [this.source(source)]);
      for (const [publisher, { taken }] of this.routedTo(source))
        together.from(this.tag, publisher).sequences.addAll(taken);
    }
    return this.reconcile('');
  }

  /** Compares what was sent with what a source delivered. */
  reconcile(source: string): Reconciled {
    const seen = this.source(source).seen.get(this.tag);
    let missing = 0;
    let untaken = 0;
    let inDoubtUnseen = 0;
    for (const [publisher, { taken, failed, published, refused, returned, notSent }] of this.#sentTo(source)) {
      const delivered = seen?.get(publisher)?.sequences;
      const both = delivered ? taken.overlap(delivered) : 0;
      missing += taken.size - both;
      const unconfirmed = (delivered?.size ?? 0) - both;
      untaken += unconfirmed;
      const inDoubtSeen = unconfirmed - (delivered ? failed.overlap(delivered) : 0);
      const inDoubt = published - taken.size - refused - returned - notSent;
      inDoubtUnseen += Math.max(0, inDoubt - inDoubtSeen);
    }
    return { missing, untaken, inDoubtUnseen };
  }

  /** At least how many messages a source delivered that should not have reached it. */
  strays(source: string): number {
    return Math.max(0, this.reconcile(source).untaken - this.total((sent) => sent.published - sent.taken.size, source));
  }

  encode(): string {
    const json: LedgerJson = {
      sent: encodeSent(this.sent),
      routed: [...this.#routed].map(([source, sent]) => [source, encodeSent(sent)]),
      received: [...this.received].map(([source, received]) => [
        source,
        COUNTERS.map((counter) => received[counter]),
        [...received.seen].flatMap(([tag, publishers]) =>
          [...publishers].map(([publisher, seen]): [number, number, SequenceSetJson] => [
            tag,
            publisher,
            seen.sequences.toJSON(),
          ]),
        ),
      ]),
    };
    return deflateSync(JSON.stringify(json)).toString('base64');
  }

  /** Adds another part's ledger. A message that two parts both consumed is a duplicate. */
  absorb(encoded: string): void {
    const json: LedgerJson = JSON.parse(inflateSync(Buffer.from(encoded, 'base64')).toString());
    absorbSent(this.sent, json.sent);
    for (const [source, sent] of json.routed ?? []) absorbSent(this.routedTo(source), sent);
    for (const [source, counts, seen] of json.received) {
      const received = this.source(source);
      COUNTERS.forEach((counter, at) => {
        received[counter] += counts[at] ?? 0;
      });
      for (const [tag, publisher, sequences] of seen) {
        const theirs = SequenceSet.fromJSON(sequences);
        const ours = received.from(tag, publisher).sequences;
        const repeats = theirs.overlap(ours);
        ours.addAll(theirs);
        received.consumed -= repeats;
        received.duplicated += repeats;
      }
    }
  }

  #sentTo(source: string): Map<number, Sent> {
    return this.#routed.get(source) ?? this.sent;
  }

  #expect(source: string, witnesses: readonly Received[]): void {
    const routed = this.routedTo(source);
    for (const [publisher, { sequences }] of witnesses.flatMap(({ seen }) => [...(seen.get(this.tag) ?? [])])) {
      const sent = entry(routed, publisher, () => new Sent());
      sent.taken.addAll(sequences);
      sent.published = sent.taken.size;
    }
  }
}
