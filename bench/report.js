// Medians, ratios and Markdown.
import { clients } from './clients.js';

const MIB = 1 << 20;
const FAR = 1.5;

const FIGURES = {
  cpu: { unit: 'CPU µs' },
  rate: { unit: 'a second', moreIsBetter: true },
  p50: { unit: 'p50 µs' },
  p99: { unit: 'p99 µs' },
  millis: { unit: 'ms' },
  bytesEach: { unit: 'bytes each' },
  peakRss: { unit: 'peak RSS MiB', scale: MIB },
  rssGrowth: { unit: 'RSS growth MiB', scale: MIB },
};

const digits = new Intl.NumberFormat('en', { maximumSignificantDigits: 3 });
const show = (value, scale = 1) => (Number.isFinite(value) ? digits.format(value / scale) : '');
const showSize = (size) => (size >= 1024 ? `${size / 1024} KiB` : `${size} B`);

const JOBS_IN_TITLES = ['publish', 'consume', 'encode', 'decode'];

export const titleOf = ({ job, name, size }) =>
  [JOBS_IN_TITLES.includes(job) && job, name !== 'plain' && name, size && showSize(size)].filter(Boolean).join(', ');

export const describeRun = (run) =>
  Object.entries(FIGURES)
    .filter(([figure]) => Number.isFinite(run[figure]))
    .map(([figure, { unit, scale }]) => `${show(run[figure], scale)} ${unit}`)
    .join(', ');

/** A cell is one client in one row: `{ client, spec, runs, error }`. One failed run voids it. */
function median(cell, figure) {
  if (!cell || cell.error) return Number.NaN;
  const values = cell.runs.map((run) => run[figure]).sort((a, b) => a - b);
  return (values[(values.length - 1) >> 1] + values[values.length >> 1]) / 2;
}

/** Lower is better, whatever the figure. */
const costOf = (cell, figure) => median(cell, figure) ** (FIGURES[figure].moreIsBetter ? -1 : 1);

function bestCost(row, figure, kinds) {
  const rivals = row.cells.filter(({ client }) => kinds.includes(clients[client].kind));
  return Math.min(...rivals.map((cell) => costOf(cell, figure)).filter(Number.isFinite));
}

/** Whether a rival is too far behind the best of its own kind to decide a ratio. */
export function isOutrun(row, cell) {
  const { kind } = clients[cell.client];
  const [figure] = row.figures;
  return (
    !['ours', 'limit'].includes(kind) &&
    cell.runs.length > 0 &&
    costOf(cell, figure) > FAR * bestCost(row, figure, [kind])
  );
}

const oursIn = (row) => row?.cells.find(({ client }) => client === 'amqpwire');

const advantage = (row, figure, kinds) => bestCost(row, figure, kinds) / costOf(oursIn(row), figure);

/** Whether a row is so far above or below its target that noise cannot be the reason. */
export function isDecided(row) {
  const times = advantage(row, row.figures[0], ['node']);
  return Number.isFinite(times) && (times > row.target * FAR || times < row.target / FAR);
}

function ratio(row, figure, kinds, target) {
  const times = advantage(row, figure, kinds);
  if (!(Number.isFinite(times) && times > 0)) return '';
  if (!target) return `${show(times)}x`;
  return times >= target ? `${show(times)}x (${show(target)}x)` : `**${show(times)}x** (${show(target)}x, missed)`;
}

/** For rows that differ only in their number of sessions. */
function scaling(row, rows) {
  const ours = oursIn(row);
  if (!(ours?.spec.sessions > 1) || ours.error) return {};
  const base = oursIn(rows.find(({ name, job }) => name === ours.spec.growsFrom && job === row.job));
  const growth = median(ours, 'cpu') / median(base, 'cpu');
  return {
    'Cost against 1 session (2x at most)': Number.isFinite(growth) ? `${show(growth)}x` : '',
    'Least share': `${Math.round(100 * median(ours, 'leastShare'))}%`,
  };
}

function lineOf(row, figure, rows) {
  const { unit, scale } = FIGURES[figure];
  const values = row.cells.map((cell) => [cell.client, cell.error ? 'failed' : show(median(cell, figure), scale)]);
  return {
    Job: titleOf(row),
    Figure: unit,
    ...Object.fromEntries(values),
    'Against best Node (target)': ratio(row, figure, ['node'], row.target),
    'Against best of all (target)': row.anyTarget ? ratio(row, figure, ['node', 'native'], row.anyTarget) : '',
    ...(row.figures.join() === 'cpu' && {
      'Our rate': show(median(oursIn(row), 'rate')),
      'Our peak MiB': show(median(oursIn(row), 'peakRss'), MIB),
    }),
    ...scaling(row, rows),
  };
}

function table(lines) {
  const columns = [...new Set(['Job', 'Figure', ...Object.keys(clients), ...lines.flatMap(Object.keys)])].filter(
    (column) => lines.some((line) => line[column]),
  );
  const grid = [columns, ...lines.map((line) => columns.map((column) => line[column] ?? ''))];
  const widths = columns.map((_, index) => Math.max(...grid.map((cells) => cells[index].length)));
  const rule = widths.map((width, index) => '-'.repeat(width - 1) + (index < 2 ? '-' : ':'));
  const pad = (cell, index) => (index < 2 ? cell.padEnd(widths[index]) : cell.padStart(widths[index]));
  return grid
    .toSpliced(1, 0, rule)
    .map((cells) => `| ${cells.map(pad).join(' | ')} |`)
    .join('\n');
}

export function markdown(suite, allRows) {
  return [...new Set(allRows.map(({ protocol }) => protocol))]
    .map((protocol) => {
      const rows = allRows.filter((row) => row.protocol === protocol);
      const lines = rows.flatMap((row) => row.figures.map((figure) => lineOf(row, figure, rows)));
      return `### ${suite}, AMQP ${protocol}\n\n${table(lines)}\n`;
    })
    .join('\n');
}
