/** A queue whose `shift` takes constant time at any length. */
export class Fifo<T> {
  size = 0;
  private ring: (T | undefined)[] = [undefined];
  private head = 0;

  push(item: T): void {
    if (this.size === this.ring.length) this.resize(this.size * 2);
    this.ring[(this.head + this.size++) & (this.ring.length - 1)] = item;
  }

  peek(): T | undefined {
    return this.ring[this.head];
  }

  shift(): T | undefined {
    if (this.size === 0) return undefined;
    const item = this.ring[this.head];
    this.ring[this.head] = undefined;
    this.head = (this.head + 1) & (this.ring.length - 1);
    if (--this.size === 0 && this.ring.length > 4096) this.resize(1);
    return item;
  }

  /** Empties the queue, and returns what was in it. */
  drain(): T[] {
    return Array.from({ length: this.size }, () => this.shift() as T);
  }

  private resize(capacity: number): void {
    const ring = new Array<T | undefined>(capacity).fill(undefined);
    for (let index = 0; index < this.size; index++) {
      ring[index] = this.ring[(this.head + index) & (this.ring.length - 1)];
    }
    this.ring = ring;
    this.head = 0;
  }
}
