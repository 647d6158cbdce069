/** Runs in the page, after uPlot. It draws each `Chart` when it first has a width, as those in folded sections do not. */
export const SCRIPT = `
const COLOURS = ['#2563eb', '#e8710a', '#7c3aed', '#0d9488', '#db2777', '#65a30d', '#0891b2', '#854d0e'];
const BANDS = { outage: ['#dc262622', '#b91c1c'], recovery: ['#f59e0b26', '#92400e'], unmeasured: ['#64748b18', '#566274'], mark: ['#7c3aed', '#6d28d9'] };
const FONT = getComputedStyle(document.body).fontFamily;
const HEIGHT = 205;

const digits = (value, most = 3) => value.toLocaleString('en-US', { maximumSignificantDigits: most });
const compact = (value) => value.toLocaleString('en-US', { notation: 'compact', maximumSignificantDigits: 4 });
const count = (value) => (value < 100 ? digits(value) : Math.round(value).toLocaleString('en-US'));
const FORMATS = {
  seconds: (value) => digits(value, 7) + ' s',
  rate: (value) => count(value) + '/s',
  count,
  bytes: (value) => (value < 2 ** 30 ? count(value / 2 ** 20) + ' MiB' : digits(value / 2 ** 30) + ' GiB'),
  micros: (value) =>
    value < 1e3 ? digits(value) + ' µs' : value < 1e6 ? digits(value / 1e3) + ' ms' : digits(value / 1e6) + ' s',
  nines: (value) => digits(100 - 100 / 10 ** value, Math.ceil(value) + 2) + '%',
};
const TICKS = { ...FORMATS, count: compact, rate: (value) => compact(value) + '/s' };

const axis = (unit, more) => ({
  font: '12px ' + FONT,
  stroke: '#566274',
  grid: { stroke: '#e9ecf1', width: 1 },
  ticks: { show: false },
  values: (_, splits) => splits.map((value) => (value == null ? '' : TICKS[unit](value))),
  ...more,
});

const wholeNumbers = (from, to) => Array.from({ length: Math.floor(to) - Math.ceil(from) + 1 }, (_, n) => Math.ceil(from) + n);
const decades = (_, __, min, max) => wholeNumbers(Math.log10(min), Math.log10(max)).map((power) => 10 ** power);

function drawBands(plot, bands) {
  const { ctx, bbox } = plot;
  const at = (value) => Math.min(bbox.left + bbox.width, Math.max(bbox.left, plot.valToPos(value, 'x', true)));
  const labelled = [];
  ctx.save();
  ctx.font = 11 * uPlot.pxRatio + 'px ' + FONT;
  ctx.textAlign = 'center';
  ctx.textBaseline = 'bottom';
  // A later band covers an earlier one, and has the first claim to room for its label.
  const shown = bands.map((band) => ({ ...band, left: at(band.from), right: at(band.to) })).filter(({ left, right, kind }) => right > left || kind === 'mark');
  for (const { left, right, kind } of shown) {
    const box = [left, bbox.top, Math.max(right - left, ({ outage: 3, mark: 1.5 }[kind] ?? 0) * uPlot.pxRatio), bbox.height];
    ctx.clearRect(...box);
    ctx.fillStyle = BANDS[kind][0];
    ctx.fillRect(...box);
  }
  for (const { left, right, kind, label } of shown.reverse()) {
    const isUrgent = kind === 'outage' || kind === 'mark';
    const width = ctx.measureText(label).width;
    const middle = Math.min((left + right) / 2, ctx.canvas.width - width / 2);
    const crowded = labelled.some((other) => Math.abs(other.middle - middle) < (other.width + width) / 2 + 6);
    if (crowded || (!isUrgent && right - left < width / 2)) continue;
    labelled.push({ middle, width });
    ctx.fillStyle = BANDS[kind][1];
    ctx.fillText(label, middle, bbox.top - 2 * uPlot.pxRatio);
  }
  ctx.restore();
}

function draw(element, width) {
  const { x, unit, lines, bands = [] } = JSON.parse(element.dataset.chart);
  const logarithmic = unit === 'micros';
  const reading = (of) => (_, value) => (value == null ? '-' : FORMATS[of](value));
  const step = x.values.at(-1) - (x.values.at(-2) ?? -x.values[0]);
  const [span, spanName] = x.values.at(-1) > 14400 ? [3600, ' h'] : x.values.at(-1) > 600 ? [60, ' min'] : [];
  const xAxes = {
    seconds: span && {
      incrs: [1, 2, 5, 10, 20, 30, 60, 120, 240, 600, 1200].map((n) => n * span),
      values: (_, splits) => splits.map((value) => value / span + spanName),
    },
    nines: { splits: (plot, _, __, max) => wholeNumbers(0, max).filter((n) => plot.width > max * 80 || n % 2 === 0) },
  };
  const options = {
    width,
    height: HEIGHT,
    padding: [20, 26, 0, 0],
    cursor: { y: false, drag: { x: false }, sync: x.unit === 'seconds' ? { key: 'time' } : undefined },
    legend: { markers: { dash: (_, index) => (lines[index - 1]?.guide ? 'dotted' : 'solid') } },
    scales: {
      x: { time: false, range: [0, x.values.at(-1) + (x.unit === 'seconds' ? step / 2 : x.values.at(-1) / 50) || 1] },
      y: logarithmic
        ? { distr: 3, range: (_, min, max) => [10 ** Math.floor(Math.log10(min)), 10 ** Math.floor(Math.log10(max) + 1)] }
        : { range: (_, __, max) => [0, Math.max(unit === 'count' ? 5 : 0, max * 1.08) || 1] },
    },
    axes: [
      axis(x.unit, { size: 28, space: 70, ...xAxes[x.unit] }),
      axis(unit, { size: 60, ...(unit === 'bytes' && { incrs: wholeNumbers(20, 50).map((power) => 2 ** power) }), ...(logarithmic && { splits: decades, filter: (_, splits) => splits }) }),
    ],
    series: [
      { label: x.label, value: reading(x.unit) },
      ...lines.map(({ label, guide, values }, index) => ({
        label,
        value: reading(unit),
        stroke: guide ? '#8793a5' : COLOURS[index % COLOURS.length],
        // Lines often coincide, so the first is the widest and shows from under the others.
        width: guide ? 1 : index === 0 && unit === 'rate' ? 3.5 : 1.75,
        dash: guide ? [5, 5] : undefined,
        points: {
          show: !guide && x.unit === 'rate',
          size: 6,
          // A value between two gaps has no line to show it.
          filter: (_, __, show) =>
            show ? null : values.flatMap((value, at) => (value != null && values[at - 1] == null && values[at + 1] == null ? at : [])),
        },
      })),
    ],
    hooks: { drawClear: [(plot) => drawBands(plot, bands)] },
  };
  const plotted = (value) => (logarithmic && value !== null ? Math.max(1, value) : value);
  return new uPlot(options, [x.values, ...lines.map(({ values }) => values.map(plotted))], element);
}

const plots = new Map();
const observer = new ResizeObserver((entries) => {
  for (const { target, contentRect: { width } } of entries) {
    if (width === 0 || plots.get(target)?.width === width) continue;
    if (plots.has(target)) plots.get(target).setSize({ width, height: HEIGHT });
    else plots.set(target, draw(target, width));
  }
});
for (const element of document.querySelectorAll('.chart')) observer.observe(element);
`;
