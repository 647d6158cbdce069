import { Writable } from 'node:stream';
import { afterEach, expect, test, vi } from 'vitest';
import { resolveWorkload } from '../../../src/workload/index.js';
import { Panel, sparkline } from '../../../src/workload/live/panel.js';
import { openView } from '../../../src/workload/live/view.js';
import { single } from '../results.js';

afterEach(() => vi.unstubAllEnvs());

const [run] = single().runs;

/** Just enough of a terminal to show what would be left on the screen. */
function screen(terminal = {}) {
  const lines = [''];
  let [row, raw] = [0, ''];
  const write = (chunk, _encoding, done) => {
    raw += chunk;
    for (const piece of String(chunk)
      .replaceAll('\x1b', '␛')
      .split(/(␛\[[?\d]*\w|\r|\n)/)) {
      if (piece === '\n') lines[++row] ??= '';
      else if (piece === '␛[A') row--;
      else if (piece === '␛[J') lines.splice(row, Number.POSITIVE_INFINITY, '');
      else if (!/^[␛\r]/.test(piece)) lines[row] += piece;
    }
    done();
  };
  const stream = Object.assign(new Writable({ write }), { hasColors: () => false, ...terminal });
  return { stream, text: () => lines.join('\n'), raw: () => raw };
}

function play(stream, options?, intervals = run.series, term = 'xterm') {
  vi.stubEnv('TERM', term);
  const view = openView(stream, options);
  view.onStart(run);
  for (const interval of intervals) view.onInterval(interval, run.workload);
  return view;
}

test('a terminal gets one panel, redrawn in place, that gives way to the summary', () => {
  const { stream, text } = screen({ isTTY: true, columns: 80, rows: 24 });
  const view = play(stream, {}, run.series.slice(0, 2));
  stream.write('a line from elsewhere\n');
  view.onInterval(run.series[2], run.workload);
  expect(text().match(/^published /gm)).toHaveLength(1);
  expect(text()).toMatch(/a line from elsewhere\n\nmeasuring +00:03\/00:05 {2}█{24}░{16} 60%\n/);
  expect(text()).toMatch(/^consumed +\S+\/s {2}██/m);
  expect(text()).toContain('2 disconnected');
  view.onRun(run);
  expect(text()).toMatch(/a line from elsewhere\n\nquorum: PASSED/);
  expect(text()).not.toMatch(/[█░]/);
});

test('the panel fits a small window', () => {
  const { stream, text } = screen({ isTTY: true, columns: 30, rows: 6 });
  const view = play(stream, { brief: true });
  const lines = text().split('\n');
  view.close();
  expect(lines).toHaveLength(6);
  expect(Math.max(...lines.map((line) => line.length))).toBeLessThanOrEqual(30);
});

test.each([
  ['a pipe', {}, {}, 'xterm'],
  ['a terminal with --plain', { isTTY: true }, { plain: true }, 'xterm'],
  ['a dumb terminal', { isTTY: true }, {}, 'dumb'],
])('%s gets one plain line for each interval', (_, terminal, options, term) => {
  const { stream, raw } = screen(terminal);
  play(stream, options, run.series, term).close();
  expect(raw().match(/^ +[\d.]+s {2}published /gm)).toHaveLength(run.series.length);
  expect(raw()).not.toMatch(/[^\P{Cc}\n]/u);
});

test('a sparkline is scaled from zero, with gaps for nothing', () => {
  expect(sparkline([700, 690, 0, undefined, 1, 300])).toBe('██  ▁▄');
});

test.each([
  [{ messages: 1000 }, '25%'],
  [{ runFor: 'forever' }, 'until Ctrl-C'],
])('progress through %j', (spec, shown) => {
  const panel = new Panel(resolveWorkload(spec));
  panel.add({ ...run.series[0], published: 250 });
  expect(panel.lines(80, false)[0]).toContain(shown);
});
