const PAGE_WORDS = 64;
const PAGE_SIZE = PAGE_WORDS * 32;
const FULL = new Int32Array(PAGE_WORDS).fill(-1);

interface Page {
  words: Int32Array;
  count: number;
}

/** Runs of full pages as [first, end), and the other pages as [index, ...words]. */
export type SequenceSetJson = [full: [number, number][], partial: number[][]];

function countBits(word: number): number {
  const pairs = word - ((word >>> 1) & 0x55555555);
  const nibbles = (pairs & 0x33333333) + ((pairs >>> 2) & 0x33333333);
  return Math.imul((nibbles + (nibbles >>> 4)) & 0x0f0f0f0f, 0x01010101) >>> 24;
}

/**
 * A set of sequence numbers as a paged bitmap. A page that fills up is dropped and remembered in a run of full pages,
 * so memory follows the messages in flight or missing, not the messages sent.
 */
export class SequenceSet {
  size = 0;
  #full: [number, number][] = [];
  readonly #partial = new Map<number, Page>();
  #recentIndex = -1;
  #recent: Page | undefined;

  static fromJSON([full, partial]: SequenceSetJson): SequenceSet {
    const set = new SequenceSet();
    set.#full = full;
    for (const [first, end] of full) set.size += (end - first) * PAGE_SIZE;
    for (const [index, ...words] of partial) set.#addPage(index as number, Int32Array.from(words));
    return set;
  }

  /** Pages held in memory. */
  get openPages(): number {
    return this.#partial.size;
  }

  /** False if it was there already. */
  add(sequence: number): boolean {
    const index = Math.floor(sequence / PAGE_SIZE);
    if (index !== this.#recentIndex) {
      this.#recent = this.#open(index);
      this.#recentIndex = index;
    }
    const page = this.#recent;
    if (page === undefined) return false;
    const offset = sequence - index * PAGE_SIZE;
    const word = page.words[offset >> 5] as number;
    const bit = 1 << (offset & 31);
    if ((word & bit) !== 0) return false;
    page.words[offset >> 5] = word | bit;
    this.size++;
    if (++page.count === PAGE_SIZE) this.#close(index);
    return true;
  }

  addAll(other: SequenceSet): void {
    for (const [index, words] of other.#pages()) this.#addPage(index, words);
  }

  /** How many members are also in `other`. */
  overlap(other: SequenceSet): number {
    let shared = 0;
    for (const [index, words] of this.#pages()) {
      const theirs = other.#partial.get(index)?.words ?? (other.#isFull(index) ? FULL : undefined);
      if (theirs === FULL && words === FULL) shared += PAGE_SIZE;
      else if (theirs) shared += words.reduce((sum, word, at) => sum + countBits(word & (theirs[at] as number)), 0);
    }
    return shared;
  }

  toJSON(): SequenceSetJson {
    const trimmed = (words: Int32Array) => words.subarray(0, words.findLastIndex((word) => word !== 0) + 1);
    return [this.#full, [...this.#partial].map(([index, page]) => [index, ...trimmed(page.words)])];
  }

  *#pages(): Generator<[number, Int32Array]> {
    for (const [first, end] of this.#full) for (let index = first; index < end; index++) yield [index, FULL];
    for (const [index, page] of this.#partial) yield [index, page.words];
  }

  #addPage(index: number, words: Int32Array): void {
    const page = this.#open(index);
    if (page === undefined) return;
    words.forEach((word, at) => {
      const added = countBits(word & ~(page.words[at] as number));
      page.words[at] = word | (page.words[at] as number);
      page.count += added;
      this.size += added;
    });
    if (page.count === PAGE_SIZE) this.#close(index);
  }

  /** The position of the first run that ends after `index`. */
  #runAfter(index: number): number {
    let low = 0;
    let high = this.#full.length;
    while (low < high) {
      const middle = (low + high) >> 1;
      if ((this.#full[middle] as [number, number])[1] > index) high = middle;
      else low = middle + 1;
    }
    return low;
  }

  #isFull(index: number): boolean {
    const run = this.#full[this.#runAfter(index)];
    return run !== undefined && run[0] <= index;
  }

  /** Undefined for a page that is full. */
  #open(index: number): Page | undefined {
    let page = this.#partial.get(index);
    if (page === undefined && !this.#isFull(index)) {
      page = { words: new Int32Array(PAGE_WORDS), count: 0 };
      this.#partial.set(index, page);
    }
    return page;
  }

  #close(index: number): void {
    this.#partial.delete(index);
    const at = this.#runAfter(index);
    const before = this.#full[at - 1];
    const after = this.#full[at];
    const joinsBefore = before?.[1] === index;
    const joinsAfter = after?.[0] === index + 1;
    const run: [number, number] = [joinsBefore ? before[0] : index, joinsAfter ? after[1] : index + 1];
    this.#full.splice(at - Number(joinsBefore), Number(joinsBefore) + Number(joinsAfter), run);
  }
}
