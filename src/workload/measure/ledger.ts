// Each message has a publisher and a sequence number. The ledger keeps the set of numbers that the broker took and, for
// each queue, the set that was consumed. Their difference is what is missing. Ledgers of several parts can be added.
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

interface LedgerJson {
  sent: [publisher: number, counts: Omit<Sent, 'taken' | 'failed'>, taken: SequenceSetJson, failed?: SequenceSetJson][];
  received: [source: string, counts: number[], seen: [tag: number, publisher: number, SequenceSetJson][]][];
}

/** Every message of one path, by publisher and sequence number. */
export class Ledger {
  readonly tag: number;
  readonly sent = new Map<number, Sent>();
  readonly received = new Map<string, Received>();

  constructor(tag: number) {
    this.tag = tag;
  }

  publisher(index: number): Sent {
    return entry(this.sent, index, () => new Sent());
  }

  source(id: string): Received {
    return entry(this.received, id, () => new Received());
  }

  total(of: (sent: Sent) => number): number {
    let sum = 0;
    for (const sent of this.sent.values()) sum += of(sent);
    return sum;
  }

  /**
   * Compares what was sent with what a source delivered. `missing` were taken and not delivered, `untaken` were
   * delivered without a confirm, and `inDoubtUnseen` got neither an outcome nor a delivery.
   */
  reconcile(source: string): { missing: number; untaken: number; inDoubtUnseen: number } {
    const seen = this.source(source).seen.get(this.tag);
    let missing = 0;
    let untaken = 0;
    let inDoubtUnseen = 0;
    for (const [publisher, { taken, failed, published, refused, returned, notSent }] of this.sent) {
      const delivered = seen?.get(publisher)?.sequences;
      const both = delivered ? taken.overlap(delivered) : 0;
      missing += taken.size - both;
      const unconfirmed = (delivered?.size ?? 0) - both;
      untaken += unconfirmed;
      const inDoubtSeen = unconfirmed - (delivered ? failed.overlap(delivered) : 0);
      inDoubtUnseen += Math.max(0, published - taken.size - refused - returned - notSent - inDoubtSeen);
    }
    return { missing, untaken, inDoubtUnseen };
  }

  encode(): string {
    const json: LedgerJson = {
      sent: [...this.sent].map(([publisher, { taken, failed, ...counts }]) => [
        publisher,
        counts,
        taken.toJSON(),
        failed.toJSON(),
      ]),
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
    for (const [publisher, counts, taken, failed] of json.sent) {
      Object.assign(this.publisher(publisher), counts, {
        taken: SequenceSet.fromJSON(taken),
        failed: SequenceSet.fromJSON(failed ?? [[], []]),
      });
    }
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
}
