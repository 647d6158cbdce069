import { createHash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';
import { printable } from '../../result/format.js';
import type { Verdict } from '../../result/schema.js';
import { type Block, type Cell, holdsWords, type Report, type Table, type Tile, textOf } from '../document.js';
import { SCRIPT } from './script.js';
import { STYLE } from './style.js';

/** Markup that is safe to put in a page as it is. */
class Html {
  constructor(readonly source: string) {}
}

type Content = Html | string | undefined | false | Content[];

function sourceOf(content: Content): string {
  if (Array.isArray(content)) return content.map(sourceOf).join('');
  if (content instanceof Html) return content.source;
  return printable(content || '').replace(/[&<>"']/g, (character) => `&#${character.charCodeAt(0)};`);
}

/** Escapes whatever is put into it, unless that was itself made here. */
const html = (parts: TemplateStringsArray, ...contents: Content[]) =>
  new Html(String.raw({ raw: parts }, ...contents.map(sourceOf)));

const badge = (verdict: Verdict | undefined) => verdict && html`<span class="badge ${verdict}">${verdict}</span>`;
const heading = (title: string | undefined) => title !== undefined && html`<h2>${title}</h2>`;
const card = ({ half }: { half?: boolean }) => (half ? 'card half' : 'card');

const tile = ({ label, value, detail, tone }: Tile) =>
  html`<div><dt>${label}</dt><dd class="value ${tone}">${value}</dd><dd>${detail}</dd></div>`;

function tableOf(table: Table): Html {
  const kind = (column: number) => (holdsWords(table, column) ? 'words' : 'figure');
  const cell = (content: Cell, column: number) =>
    html`<td class="${kind(column)} ${typeof content !== 'string' && content.tone}">${textOf(content)}</td>`;
  const head = table.head.map((text, column) => html`<th scope="col" class="${kind(column)}">${text}</th>`);
  return html`<div class="${card(table)}">${heading(table.title)}<div class="scroll"><table>
${head.length > 0 && html`<thead><tr>${head}</tr></thead>`}
<tbody>${table.rows.map((row) => html`<tr>${row.map(cell)}</tr>`)}</tbody></table></div></div>\n`;
}

function blockOf(block: Block): Content {
  switch (block.kind) {
    case 'chart':
      return html`<figure class="${card(block)}"><figcaption>${heading(block.title)}<p>${block.caption}</p></figcaption>
<div class="chart" data-chart="${JSON.stringify(block)}"></div>
<noscript>Open this page in a browser to see the chart.</noscript></figure>\n`;
    case 'table':
      return tableOf(block);
    case 'tiles':
      return html`<dl class="tiles">${block.tiles.map(tile)}</dl>\n`;
    case 'findings': {
      const items = block.findings.map(
        ({ outcome, text }) => html`<li><b class="${outcome}">${outcome}</b><span>${text}</span></li>`,
      );
      return (
        items.length > 0 && html`<div class="card">${heading(block.title)}<ul class="findings">${items}</ul></div>\n`
      );
    }
    case 'code':
      return html`<pre class="card">${block.text}</pre>\n`;
    case 'section':
      return html`<details ${!block.folded && 'open'}><summary>${block.title} ${badge(block.verdict)}</summary>
<div class="blocks">${block.blocks.map(blockOf)}</div></details>\n`;
  }
}

function readUplot(file: string): string {
  const root = dirname(createRequire(import.meta.url).resolve('uplot/package.json'));
  return readFileSync(join(root, file), 'utf8').replaceAll('\r\n', '\n');
}

/** One page that needs nothing else, and whose policy lets it fetch nothing and run only its own script. */
export function toHtml({ title, subtitle, verdict, summary, blocks, footer }: Report): string {
  const script = `/*\n${readUplot('LICENSE')}\n*/\n${readUplot('dist/uPlot.iife.min.js')}\n${SCRIPT}`;
  const digest = createHash('sha256').update(script).digest('base64');
  return html`<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-${digest}'">
<title>${title}${verdict && `: ${verdict}`}</title>
<style>${new Html(readUplot('dist/uPlot.min.css') + STYLE)}</style>
</head>
<body>
<header class="${verdict}">
<h1>${badge(verdict)} <span>${title}</span></h1>
<p class="summary">${summary}</p>
<p class="subtitle">${subtitle}</p>
</header>
<main class="blocks">
${blocks.map(blockOf)}</main>
<footer>${footer}</footer>
${new Html(`<script>${script}</script>`)}
</body>
</html>
`.source;
}
