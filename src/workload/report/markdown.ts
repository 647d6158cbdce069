import { printable } from '../result/format.js';
import { type Block, type Cell, holdsWords, type Report, type Table, textOf } from './document.js';

/** Keeps text from becoming markup, a link, a mention or the end of a table's cell. */
const inline = (text: string) =>
  printable(text.replace(/\s+/g, ' '))
    .replace(/[\\`*_[\]<>|&#~$!@]|:(?=\/\/)|(?<=www)\./gi, '\\$&')
    .replace(/^(\d*)([-+.)])(?= )/, '$1\\$2');

const cell = (content: Cell) =>
  typeof content !== 'string' && content.tone !== 'passed' ? `**${inline(content.text)}**` : inline(textOf(content));

function tableOf(table: Omit<Table, 'title'>): string {
  const row = (cells: string[]) => `| ${cells.join(' | ')} |`;
  const columns = (table.rows[0] ?? []).map((_, column) => column);
  return [
    row(columns.map((column) => inline(table.head[column] ?? ''))),
    row(columns.map((column) => (holdsWords(table, column) ? '---' : '--:'))),
    ...table.rows.map((cells) => row(cells.map(cell))),
  ].join('\n');
}

const heading = (level: number, title: string, verdict?: string) =>
  `${'#'.repeat(level)} ${inline(title)}${verdict ? `: ${verdict}` : ''}`;

function paragraphs(block: Block, level: number): string[] {
  const title = 'title' in block && block.title ? [heading(level, block.title)] : [];
  switch (block.kind) {
    case 'chart':
      return [];
    case 'table':
      return [...title, tableOf(block)];
    case 'tiles':
      return [
        block.tiles
          .map(({ label, value, detail }) => `- ${label}: **${inline(value)}** (${inline(detail)})`)
          .join('\n'),
      ];
    case 'findings':
      return [...title, block.findings.map(({ outcome, text }) => `- **${outcome}**: ${inline(text)}`).join('\n')];
    case 'code':
      // An indented block has no fence that its text could close.
      return [printable(block.text).trimEnd().replace(/^/gm, '    ')];
    case 'section':
      return [
        heading(level, block.title, block.verdict),
        ...block.blocks.flatMap((inner) => paragraphs(inner, level + 1)),
      ];
  }
}

export const toMarkdown = ({ title, subtitle, verdict, summary, blocks, footer }: Report): string =>
  `${[
    heading(1, title, verdict),
    inline(summary),
    inline(subtitle),
    ...blocks.flatMap((block) => paragraphs(block, 2)),
    inline(footer),
  ].join('\n\n')}\n`;
