const NO_LIMIT = 2 ** 30 - 1;

/** V8 optimises by the number of calls, so a slow client's warm-up is repeated, up to a point, until it has had these. */
const WARM_MESSAGES = 100_000;
const MOST_WARMUPS = 3;

/** Counts a job's messages, and takes its readings at the ends of the warm-up and of the measured stretch. */
export class Meter {
  count = 0;
  bytes = 0;
  /** The count at which the present stretch ends. */
  limit = NO_LIMIT;
  #reached = () => {};
  #spec;
  #cycle;

  /** Stretches end on a multiple of `cycle`, so that each holds the same mix of messages. */
  constructor(spec, cycle = 1) {
    this.#spec = spec;
    this.#cycle = cycle;
    this.shares = new Uint32Array(spec.sessions);
  }

  /** For jobs where the far end sets the pace: notes messages as they come. */
  add(messages) {
    this.count += messages;
    if (this.count >= this.limit) this.#reached();
  }

  /** `work`, if given, runs until `limit` and resolves when nothing is in flight. Otherwise the job calls `add`. */
  async run(work) {
    const { warmup, measure, available = NO_LIMIT } = this.#spec;
    const warmLimit = Math.floor(available * 0.7);
    let start = await this.#stretch(warmup, warmLimit, work);
    for (let i = 1; i < MOST_WARMUPS && this.count < Math.min(WARM_MESSAGES, warmLimit); i++)
      start = await this.#stretch(warmup, warmLimit, work);
    const end = await this.#stretch(measure, available, work);
    const messages = end.count - start.count;
    const leastShare = Math.min(...end.shares.map((share, session) => share - start.shares[session]));
    return {
      messages,
      total: end.count,
      bytes: end.bytes,
      cpuMicros: end.cpuMicros - start.cpuMicros,
      wallMicros: end.wallMicros - start.wallMicros,
      leastShare: leastShare / (messages / end.shares.length),
      rssGrowth: end.rss - start.rss,
    };
  }

  #stretch(millis, most, work) {
    this.limit = most;
    const timer = setTimeout(() => {
      this.limit = Math.min(most, Math.ceil((this.count + 1) / this.#cycle) * this.#cycle);
    }, millis);
    return new Promise((resolve, reject) => {
      this.#reached = () => {
        clearTimeout(timer);
        this.limit = NO_LIMIT;
        resolve(this.#read());
      };
      work?.().then(this.#reached, reject);
    });
  }

  #read() {
    const { user, system } = process.cpuUsage();
    return {
      count: this.count,
      bytes: this.bytes,
      shares: this.shares.slice(),
      cpuMicros: user + system,
      wallMicros: performance.now() * 1000,
      rss: process.memoryUsage.rss(),
    };
  }
}
