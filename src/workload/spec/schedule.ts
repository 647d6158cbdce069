import type { Workload } from './schema.js';
import { millis } from './units.js';

interface Step {
  /** Messages a microsecond. */
  rate: number;
  micros: number;
  messages: number;
}

/** When each message of a run is due, over all its publishers. Times are microseconds from the start. */
export class Schedule {
  readonly #steps: Step[];
  readonly #cycleMicros: number;
  readonly #cycleMessages: number;

  /** `scale` multiplies the rate, for several copies. */
  constructor(rate: Exclude<Workload['publishers']['rate'], 'unlimited'>, scale = 1) {
    this.#steps = (typeof rate === 'number' ? [{ rate, for: '1s' }] : rate).map((step) => {
      const micros = millis(step.for) * 1000;
      return { rate: (step.rate * scale) / 1e6, micros, messages: (step.rate * scale * micros) / 1e6 };
    });
    this.#cycleMicros = this.#steps.reduce((sum, step) => sum + step.micros, 0);
    this.#cycleMessages = this.#steps.reduce((sum, step) => sum + step.messages, 0);
  }

  /** When message `position` is due. Poisson arrivals have fractional positions. */
  timeOf(position: number): number {
    const cycles = Math.floor(position / this.#cycleMessages);
    let time = cycles * this.#cycleMicros;
    let left = Math.max(0, position - cycles * this.#cycleMessages);
    for (const step of this.#steps) {
      if (left < step.messages) return time + left / step.rate;
      left -= step.messages;
      time += step.micros;
    }
    return time;
  }

  /** How many messages are due before `time`. */
  positionAt(time: number): number {
    const cycles = Math.floor(time / this.#cycleMicros);
    let position = cycles * this.#cycleMessages;
    let left = time - cycles * this.#cycleMicros;
    for (const step of this.#steps) {
      position += step.messages * Math.min(1, Math.max(0, left / step.micros));
      left -= step.micros;
    }
    return position;
  }
}
