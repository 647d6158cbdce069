/**
 * The time by which messages and queues expire. It runs as real time does, and a test can also move it forward.
 * Heartbeats and handshakes do not use it, so that moving it breaks no connection.
 */

const LONGEST_TIMEOUT = 2 ** 31 - 1;

export class Clock {
  readonly timers = new Set<Timer>();
  private ahead = 0;

  /** Milliseconds, which never go back. */
  now(): number {
    return performance.now() + this.ahead;
  }

  date(): Date {
    return new Date(Date.now() + this.ahead);
  }

  /** Stops at each timer on the way, so that a message that expires into another queue starts its wait there on time. */
  async advance(millis: number): Promise<void> {
    for (let left = millis; ; ) {
      // Queues dispatch in microtasks, which must all run before time moves on.
      await new Promise((resolve) => process.nextTick(resolve));
      let next: Timer | undefined;
      for (const timer of this.timers) if (timer.due < (next?.due ?? Infinity)) next = timer;
      const step = Math.max((next?.due ?? Infinity) - this.now(), 0);
      if (next === undefined || step > left) {
        this.ahead += left;
        break;
      }
      this.ahead += step;
      left -= step;
      next.fire();
    }
    for (const timer of this.timers) timer.schedule();
  }
}

export class Timer {
  due = Infinity;
  private readonly clock: Clock;
  private readonly callback: () => void;
  private timeout: NodeJS.Timeout | undefined = undefined;

  constructor(clock: Clock, callback: () => void) {
    this.clock = clock;
    this.callback = callback;
  }

  /** Fires at `due`, unless it is already set to fire sooner. */
  setBy(due: number): void {
    if (due >= this.due) return;
    this.due = due;
    this.clock.timers.add(this);
    this.schedule();
  }

  clear(): void {
    this.due = Infinity;
    this.clock.timers.delete(this);
    clearTimeout(this.timeout);
  }

  fire(): void {
    this.clear();
    this.callback();
  }

  /** Sets the real timeout, which may end early: Node rounds it, and cannot wait longer than 24 days. */
  schedule(): void {
    clearTimeout(this.timeout);
    const wait = Math.min(Math.max(Math.ceil(this.due - this.clock.now()), 0), LONGEST_TIMEOUT);
    this.timeout = setTimeout(() => (this.due <= this.clock.now() ? this.fire() : this.schedule()), wait);
  }
}
