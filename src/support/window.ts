/**
 * Unsettled deliveries by their rising numbers, to be taken in any order. Recent ones lie in a ring.
 * One that lingers while later ones come and go moves to a map, so memory follows the count and not the span.
 */
export class Window<T> {
  /** One past the highest number so far. */
  next = 0;
  private first = 0;
  private inRing = 0;
  private ring: (T | undefined)[] = [undefined, undefined];
  private mask = 1;
  private stragglers: Map<number, T> | undefined = undefined;

  get size(): number {
    return this.inRing + (this.stragglers?.size ?? 0);
  }

  /** The lowest number held, or `next` if none is. */
  get oldest(): number {
    return this.stragglers?.keys().next().value ?? this.first;
  }

  /** `number` must be at least `next`. */
  put(number: number, value: T): void {
    if (this.inRing === 0) this.first = number;
    else if (number - this.first > this.mask) this.makeRoom(number);
    this.ring[number & this.mask] = value;
    this.inRing++;
    this.next = number + 1;
  }

  get(number: number): T | undefined {
    if (number < this.first) return this.stragglers?.get(number);
    return number < this.next ? this.ring[number & this.mask] : undefined;
  }

  /** `number` must be held. */
  replace(number: number, value: T): void {
    if (number < this.first) this.stragglers?.set(number, value);
    else this.ring[number & this.mask] = value;
  }

  take(number: number): T | undefined {
    const value = this.get(number);
    if (value === undefined) return undefined;
    if (number < this.first) {
      this.stragglers?.delete(number);
      return value;
    }
    const { ring, mask } = this;
    ring[number & mask] = undefined;
    if (--this.inRing === 0) this.first = this.next;
    else while (ring[this.first & mask] === undefined) this.first++;
    return value;
  }

  /** Visits what is held from `from` to `to`, in order, however wide that is. `visit` may put and take. */
  each(from: number, to: number, visit: (number: number, value: T) => void): void {
    const last = Math.min(to, this.next - 1);
    let number = Math.max(from, this.first);
    if (from < number && this.stragglers !== undefined) {
      const end = Math.min(last, number - 1);
      if (end - from < this.stragglers.size) {
        number = from;
      } else {
        for (const [straggler, value] of this.stragglers) {
          if (straggler > end) break;
          if (straggler >= from) visit(straggler, value);
        }
      }
    }
    for (; number <= last; number++) {
      const value = this.get(number);
      if (value !== undefined) visit(number, value);
    }
  }

  /** Takes every entry that matches, in order. */
  takeWhere(matches: (value: T) => boolean): [number: number, value: T][] {
    const taken: [number, T][] = [];
    this.each(0, this.next, (number, value) => {
      if (matches(value)) taken.push([number, this.take(number) as T]);
    });
    return taken;
  }

  private makeRoom(number: number): void {
    const capacity = this.mask + 1;
    if (this.inRing * 2 >= capacity && number - this.first < capacity * 2) {
      const ring = new Array<T | undefined>(capacity * 2).fill(undefined);
      for (let held = this.first; held < this.next; held++) ring[held & (capacity * 2 - 1)] = this.get(held);
      this.ring = ring;
      this.mask = capacity * 2 - 1;
      return;
    }
    this.stragglers ??= new Map();
    while (this.inRing > 0 && number - this.first > this.mask) {
      this.stragglers.set(this.first, this.take(this.first) as T);
    }
    if (this.inRing === 0) this.first = number;
  }
}
