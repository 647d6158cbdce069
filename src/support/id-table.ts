/** Things by the small numbers that we give them: channels and link handles. The lowest free number goes first. */
export class IdTable<T> {
  size = 0;
  private readonly items: (T | undefined)[] = [];
  private readonly least: number;
  private lowestFree: number;

  constructor(least: number) {
    this.least = least;
    this.lowestFree = least;
  }

  /** The number that the next `set` should use. */
  get free(): number {
    while (this.items[this.lowestFree - this.least] !== undefined) this.lowestFree++;
    return this.lowestFree;
  }

  get(id: number): T | undefined {
    return this.items[id - this.least];
  }

  set(id: number, item: T): void {
    if (this.get(id) === undefined) this.size++;
    this.items[id - this.least] = item;
  }

  delete(id: number): void {
    if (this.get(id) !== undefined) this.size--;
    this.items[id - this.least] = undefined;
    this.lowestFree = Math.min(this.lowestFree, id);
  }

  values(): T[] {
    return this.items.filter((item) => item !== undefined);
  }
}

/** The same items, starting further along at each `turn`, so that none is always served last. */
export function inTurn<T>(items: T[], turn: number): T[] {
  const start = turn % Math.max(items.length, 1);
  return [...items.slice(start), ...items.slice(0, start)];
}
