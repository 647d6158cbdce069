import { styleText } from 'node:util';
import { formatCount, formatMicros, formatRate, formatShare, printable } from '../result/format.js';
import { headlineKind, perSecond } from '../result/readings.js';
import type { Interval, LiveInterval } from '../result/schema.js';
import { formatBacklog, furthestBehind } from '../result/text.js';
import { planOf } from '../spec/plan.js';
import type { Workload } from '../spec/schema.js';
import { millis } from '../spec/units.js';

type Colour = Parameters<typeof styleText>[0];

const BARS = '▁▂▃▄▅▆▇█';
const LABEL_WIDTH = 11;
const VALUE_WIDTH = 12;
const WIDEST_CHART = 120;
const MOST_MEMBERS = 8;
const WIDEST_NAME = 24;
const PHASES = { warmup: 'warming up', measure: 'measuring', drain: 'draining' };

/** Scaled from zero, so that a steady value looks steady. Nothing at all is a gap. */
export function sparkline(values: readonly (number | undefined)[]): string {
  const top = Math.max(...values.map((value) => value ?? 0));
  return values.map((value) => (value ? BARS[Math.round((value / top) * (BARS.length - 1))] : ' ')).join('');
}

function clock(ms: number): string {
  const seconds = Math.floor(ms / 1000);
  const [minutes, rest] = [Math.floor(seconds / 60) % 60, seconds % 60].map((part) => String(part).padStart(2, '0'));
  return seconds < 3600 ? `${minutes}:${rest}` : `${Math.floor(seconds / 3600)}:${minutes}:${rest}`;
}

/** The live picture of one run. */
export class Panel {
  readonly #workload: Workload;
  readonly #plannedMs: number;
  readonly #toPublish: number;
  readonly #toConsume: number;
  readonly #recent: Interval[] = [];
  #members: ReturnType<typeof furthestBehind> = [];
  #published = 0;
  #consumed = 0;

  constructor(workload: Workload) {
    this.#workload = workload;
    this.#plannedMs = millis(workload.warmup) + millis(workload.runFor);
    ({ toPublish: this.#toPublish, toConsume: this.#toConsume } = planOf(workload, ''));
  }

  add({ members, ...interval }: LiveInterval): void {
    this.#members = furthestBehind({ ...interval, members }, this.#workload.flows !== undefined).slice(0, MOST_MEMBERS);
    this.#published += interval.published;
    this.#consumed += interval.consumed;
    if (this.#recent.push(interval) > WIDEST_CHART) this.#recent.shift();
  }

  lines(columns: number, coloured: boolean): string[] {
    const paint = (colour: Colour, text: string) =>
      coloured ? styleText(colour, text, { validateStream: false }) : text;
    const width = Math.min(WIDEST_CHART, Math.max(0, columns - LABEL_WIDTH - VALUE_WIDTH - 3));
    const shown = this.#recent.slice(Math.max(0, this.#recent.length - width));
    const last = this.#recent.at(-1);
    const line = (label: string, value: string, chart: string) =>
      `${label.padEnd(LABEL_WIDTH)}${paint('bold', value.padStart(VALUE_WIDTH))}  ${chart}`;
    const row = (
      label: string,
      colour: Colour,
      format: (value: number) => string,
      read: (interval: Interval) => number | undefined,
    ) => {
      const now = last && read(last);
      return line(label, now === undefined ? '-' : format(now), paint(colour, sparkline(shown.map(read))));
    };

    const elapsed = last?.endMs ?? 0;
    const done = this.#progress(elapsed);
    const barWidth = Math.min(40, Math.max(0, width - 5));
    const filled = Math.round((done ?? 0) * barWidth);
    const bar = `${paint('green', '█'.repeat(filled))}${paint('dim', '░'.repeat(barWidth - filled))}`;
    const totals = `${formatCount(this.#published)} published, ${formatCount(this.#consumed)} consumed`;
    const kind = headlineKind(this.#workload);
    const latency = (at: 'p50' | 'p99' | 'max') =>
      row(at, 'magenta', formatMicros, ({ latencyMicros }) => latencyMicros[kind]?.[at]);
    return [
      line(
        last ? PHASES[last.phase] : 'starting',
        Number.isFinite(this.#plannedMs) ? `${clock(elapsed)}/${clock(this.#plannedMs)}` : clock(elapsed),
        done === undefined ? 'until Ctrl-C' : `${bar} ${formatShare(done)}`,
      ),
      row('published', 'blue', formatRate, (interval) => perSecond(interval, 'published')),
      row('consumed', 'green', formatRate, (interval) => perSecond(interval, 'consumed')),
      latency('p50'),
      latency('p99'),
      latency('max'),
      row(
        'backlog',
        'yellow',
        () => formatBacklog(last as Interval),
        ({ backlog }) => Math.max(0, backlog),
      ),
      ...(['refused', 'returned'] as const)
        .filter((count) => shown.some((interval) => interval[count] > 0))
        .map((count) => row(count, 'red', formatRate, (interval) => perSecond(interval, count))),
      ...this.#memberLines(),
      paint('dim', `${totals}; generator ${formatShare(last?.busy ?? 0)} busy`.slice(0, columns - 1)),
      ...(last?.disconnected ? [paint(['red', 'bold'], `${formatCount(last.disconnected)} disconnected`)] : []),
    ];
  }

  #memberLines(): string[] {
    const width = Math.min(WIDEST_NAME, Math.max(...this.#members.map(({ label }) => label.length)));
    return this.#members.map(({ label, interval, p99 }) =>
      [
        `  ${printable(label.replaceAll('\n', ' ')).slice(0, width).padEnd(width)}`,
        formatRate(perSecond(interval, 'consumed')).padStart(10),
        `p99 ${(p99 === undefined ? '-' : formatMicros(p99)).padStart(7)}`,
        `backlog ${formatBacklog(interval)}`,
      ].join('  '),
    );
  }

  /** How near the run is to whichever of its ends comes first, if it has one. */
  #progress(elapsedMs: number): number | undefined {
    if (!Number.isFinite(Math.min(this.#plannedMs, this.#toPublish, this.#toConsume))) return undefined;
    const shares = [elapsedMs / this.#plannedMs, this.#published / this.#toPublish, this.#consumed / this.#toConsume];
    return Math.min(1, Math.max(...shares));
  }
}
