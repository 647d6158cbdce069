const HOLD_MILLIS = 2;
const STALLED_MILLIS = 4;
const REST_MILLIS = 80;

/**
 * Decides whether acknowledgements wait past the end of a turn. A broker delivers a few messages at a time, and a
 * write for each few costs more than the messages do. So while they keep coming, we write every 2 ms.
 */
export class Hold {
  private readonly release: () => void;
  private releasedAt = -Infinity;
  private restUntil = 0;
  private timer: NodeJS.Timeout | undefined = undefined;

  constructor(release: () => void) {
    this.release = release;
  }

  /** Asked at the end of a turn. After a true, `release` is called unless `end` comes first. */
  continues(): boolean {
    const now = performance.now();
    if (now - this.releasedAt >= HOLD_MILLIS || now < this.restUntil) return false;
    this.timer ??= setTimeout(() => this.stalled(), STALLED_MILLIS);
    return true;
  }

  end(): void {
    this.releasedAt = performance.now();
    clearTimeout(this.timer);
    this.timer = undefined;
  }

  /** Nothing more came, perhaps because the broker waits for what we hold. Such a broker loses a twentieth at most. */
  private stalled(): void {
    this.restUntil = performance.now() + REST_MILLIS;
    this.release();
  }
}
