import type { Evidence, Verdict } from '../result/schema.js';

// A report is built once, as these blocks, and then written as HTML, Markdown or text. Every string is plain text.

export type Tone = Evidence['outcome'];
export type Cell = string | { text: string; tone: Tone };
export type Unit = 'seconds' | 'rate' | 'micros' | 'count' | 'bytes' | 'nines';

export interface Line {
  label: string;
  values: (number | null)[];
  /** A target or an objective, as opposed to a measurement. */
  guide?: boolean;
}

export interface Band {
  from: number;
  to: number;
  /** A mark is a moment, drawn as a line. */
  kind: 'outage' | 'recovery' | 'unmeasured' | 'mark';
  label: string;
}

export interface Chart {
  kind: 'chart';
  title: string;
  caption: string;
  x: { label: string; unit: Unit; values: number[] };
  unit: Unit;
  lines: Line[];
  bands?: Band[];
  /** Half the page's width is enough. */
  half?: boolean;
}

export interface Table {
  kind: 'table';
  title?: string;
  head: string[];
  rows: Cell[][];
  /** The columns that hold words and are set left. By default, the first. */
  words?: number[];
  half?: boolean;
}

export interface Tile {
  label: string;
  value: string;
  detail: string;
  tone?: Tone;
}

export type Block =
  | Chart
  | Table
  | { kind: 'tiles'; tiles: Tile[] }
  | { kind: 'findings'; title?: string; findings: Pick<Evidence, 'outcome' | 'text'>[] }
  | { kind: 'code'; text: string }
  | { kind: 'section'; title: string; verdict?: Verdict; folded?: boolean; blocks: Block[] };

export interface Report {
  title: string;
  subtitle: string;
  verdict?: Verdict;
  /** The answer, in a few sentences. */
  summary: string;
  blocks: Block[];
  footer: string;
}

export const textOf = (cell: Cell): string => (typeof cell === 'string' ? cell : cell.text);

export const holdsWords = ({ words = [0] }: Table, column: number): boolean => words.includes(column);

/** A table, unless it has no rows. */
export const table = (contents: Omit<Table, 'kind'>): Table[] =>
  contents.rows.length > 0 ? [{ kind: 'table', ...contents }] : [];

/** A chart without its empty lines, unless it has no measurements. */
export function chart(contents: Omit<Chart, 'kind'>): Chart[] {
  const lines = contents.lines.filter(({ values }) => values.some((value) => value !== null));
  return lines.some(({ guide }) => !guide) ? [{ kind: 'chart', ...contents, lines }] : [];
}

export const notes = (texts: readonly string[]): Block[] =>
  texts.length > 0 ? [{ kind: 'findings', findings: texts.map((text) => ({ outcome: 'note', text })) }] : [];
