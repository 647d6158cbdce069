const CAPACITY = 1024;

/** A cache that starts afresh when it is full, so that a publisher with ever new routing keys cannot grow it. */
export class RecentMap<T> extends Map<string, T> {
  add(key: string, value: T): T {
    if (this.size >= CAPACITY) this.clear();
    this.set(key, value);
    return value;
  }
}
