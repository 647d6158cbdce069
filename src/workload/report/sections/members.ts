// The flows and subscribers of a run, worst first. Only the first few get charts, so that the page stays quick to open.
import { plural } from '../../result/format.js';
import { headlineKind, perSecond } from '../../result/readings.js';
import type { Interval, RunResult } from '../../result/schema.js';
import { MEMBER_COLUMNS, memberRow } from '../../result/text.js';
import { flatten, type MemberView, membersOf, worstFirst } from '../../result/views.js';
import { type Block, type Cell, type Chart, chart, notes, table } from '../document.js';
import { bandsOf } from './charts.js';

const MOST_LINES = 8;
const MOST_SECTIONS = 20;
const ROWS_IN_SIGHT = 15;

function memberTable(title: string | undefined, members: readonly MemberView[]): Block[] {
  const rows = members.map((member): Cell[] =>
    memberRow(member).map((text, at) => (at === 1 ? { text, tone: member.run.verdict } : text)),
  );
  return table({ title, head: ['', ...MEMBER_COLUMNS], words: [0, 1, MEMBER_COLUMNS.length], rows });
}

/** One line for each of the worst subscribers, and for each such flow that names none. */
function sideBySide(run: RunResult, members: readonly MemberView[]): Chart[] {
  const all = worstFirst(flatten(members).filter(({ subscribers }) => subscribers.length === 0));
  const shown = all.slice(0, MOST_LINES);
  const values = (shown[0]?.run.series ?? []).map(({ startMs, endMs }) => (startMs + endMs) / 2e3);
  const which = all.length > shown.length ? ` These are the worst ${shown.length} of ${all.length}.` : '';
  const of = (
    title: string,
    caption: string,
    unit: Chart['unit'],
    read: (interval: Interval, run: RunResult) => number | undefined,
  ) =>
    chart({
      title,
      caption: caption + which,
      unit,
      half: unit !== 'micros',
      x: { label: 'Time', unit: 'seconds', values },
      bands: bandsOf(run).filter(({ kind }) => kind === 'unmeasured'),
      lines: shown.map(({ label, run }) => ({
        label,
        values: run.series.map((interval) => read(interval, run) ?? null),
      })),
    });
  return [
    ...of(
      'p99 latency of each',
      'On a logarithmic scale.',
      'micros',
      ({ latencyMicros }, { workload }) => latencyMicros[headlineKind(workload)]?.p99,
    ),
    ...of('Backlog of each', 'Confirmed and not yet consumed.', 'count', ({ backlog, outstanding }) =>
      Math.max(backlog, outstanding),
    ),
    ...of('Throughput of each', 'Messages consumed a second.', 'rate', (interval) =>
      interval.phase === 'drain' && interval.endMs === run.series.at(-1)?.endMs
        ? undefined
        : perSecond(interval, 'consumed'),
    ),
  ];
}

/** `overview` goes at the top of a run's report, and `details` further down. `blocksOf` describes one member. */
export function memberBlocks(
  run: RunResult,
  blocksOf: (run: RunResult) => Block[],
): Record<'overview' | 'details', Block[]> {
  const members = worstFirst(membersOf(run));
  const all = flatten(members);
  const noun = run.workload.flows ? 'Flows and subscribers' : 'Subscribers';
  const rest = all.slice(ROWS_IN_SIGHT);
  const overview: Block[] = [
    ...memberTable(`${noun}, worst first`, all.slice(0, ROWS_IN_SIGHT)),
    ...(rest.length > 0
      ? [
          {
            kind: 'section' as const,
            title: `The other ${plural(rest.length, 'row')}`,
            folded: true,
            blocks: memberTable(undefined, rest),
          },
        ]
      : []),
    ...sideBySide(run, members),
  ];
  const details = all.slice(0, MOST_SECTIONS).map(
    ({ label, run }): Block => ({
      kind: 'section',
      title: label,
      verdict: run.verdict,
      folded: true,
      blocks: blocksOf(run),
    }),
  );
  const more =
    all.length > MOST_SECTIONS
      ? [`These are the first ${MOST_SECTIONS}. The JSON result has all ${all.length} in full.`]
      : [];
  return { overview, details: [...details, ...notes(more)] };
}
