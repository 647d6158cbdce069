import { printable } from '../result/format.js';
import { type Block, holdsWords, type Table, textOf } from './document.js';

const oneLine = (text: string) => printable(text.replace(/\n/g, ' '));

function tableLines(table: Table): string[] {
  const rows = [table.head, ...table.rows].map((row) => row.map((cell) => oneLine(textOf(cell))));
  const widths = table.head.map((_, column) => rows.reduce((most, row) => Math.max(most, row[column]?.length ?? 0), 0));
  const pad = (cell: string, column: number) =>
    cell[holdsWords(table, column) ? 'padEnd' : 'padStart'](widths[column] ?? 0);
  return [
    ...(table.title ? [oneLine(table.title)] : []),
    ...rows.map((row) => `  ${row.map(pad).join('  ')}`.trimEnd()),
  ];
}

/** The tables and findings among the blocks, for a terminal. */
export const toPlainText = (blocks: readonly Block[]): string =>
  blocks
    .flatMap((block) => {
      if (block.kind === 'table') return tableLines(block).join('\n');
      return block.kind === 'findings' ? block.findings.map(({ text }) => `  ${oneLine(text)}`).join('\n') : [];
    })
    .join('\n\n');
