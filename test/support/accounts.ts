import { setTimeout as delay } from 'node:timers/promises';

const BODY_SIZE = 64;
const VERDICTS = ['none', 'confirmed', 'IN_DOUBT', 'NOT_SENT', 'REFUSED', 'UNROUTABLE'];
const CONFIRMED = VERDICTS.indexOf('confirmed');

/** The number, over and over. */
function bodyOf(number: number) {
  const body = Buffer.allocUnsafe(BODY_SIZE);
  for (let offset = 0; offset < BODY_SIZE; offset += 4) body.writeUInt32BE(number, offset);
  return body;
}

/** What became of each numbered message, in memory that is all taken at the start. */
export class Accounts {
  static CLEAN = { lost: 0, unsettled: 0, settledTwice: 0, corrupt: 0, arrivedThoughNotSent: 0 };
  sent = 0;
  private corrupt = 0;
  private arrivalCount = 0;
  private readonly verdicts: Uint8Array;
  private readonly outcomes: Uint8Array;
  private readonly arrivals: Uint16Array;

  constructor(capacity: number) {
    this.verdicts = new Uint8Array(capacity);
    this.outcomes = new Uint8Array(capacity);
    this.arrivals = new Uint16Array(capacity);
  }

  /** By `write`, on which `send` is built, since a promise would hide a second outcome. */
  send(publisher): boolean {
    const number = this.sent++;
    if (number >= this.verdicts.length) throw new RangeError('the accounts are full');
    return publisher.write({ body: bodyOf(number) }, this.settled, number);
  }

  received(body: Buffer) {
    const number = body.length === BODY_SIZE ? body.readUInt32BE(0) : Infinity;
    this.arrivalCount++;
    if (number < this.sent && body.equals(bodyOf(number))) this.arrivals[number]++;
    else this.corrupt++;
  }

  /** Resolves when every confirmed message has come, or nothing has for a long time. */
  async drained(patience = 30_000) {
    for (let idle = 0; idle < patience && this.totals().lost > 0; ) {
      const before = this.arrivalCount;
      await delay(100);
      idle = this.arrivalCount === before ? idle + 100 : 0;
    }
  }

  totals(includes = (_number: number) => true) {
    const totals = { sent: 0, confirmed: 0, inDoubt: 0, notSent: 0, refused: 0, duplicates: 0, ...Accounts.CLEAN };
    for (let number = 0; number < this.sent; number++) {
      if (!includes(number)) continue;
      const verdict = VERDICTS[this.verdicts[number]];
      const arrivals = this.arrivals[number];
      totals.sent++;
      if (verdict === 'none') totals.unsettled++;
      else if (verdict === 'confirmed') totals.confirmed++;
      else if (verdict === 'IN_DOUBT') totals.inDoubt++;
      else if (verdict === 'NOT_SENT') totals.notSent++;
      else totals.refused++;
      if (verdict === 'confirmed' && arrivals === 0) totals.lost++;
      if (verdict === 'NOT_SENT' && arrivals > 0) totals.arrivedThoughNotSent++;
      if (this.outcomes[number] > 1) totals.settledTwice++;
      totals.duplicates += Math.max(arrivals - 1, 0);
    }
    return { ...totals, corrupt: this.corrupt };
  }

  private readonly settled = (error, number: number) => {
    this.outcomes[number]++;
    this.verdicts[number] = error === undefined ? CONFIRMED : Math.max(VERDICTS.indexOf(error.code), 0);
  };
}
