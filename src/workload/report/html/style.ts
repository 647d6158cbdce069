export const STYLE = `
:root { --ink: #17212f; --soft: #566274; --rule: #e1e5ec; --paper: #f4f6f9; color-scheme: light; }
.passed { --tone: #13773d; }
.failed { --tone: #bf2424; }
.invalid { --tone: #9a5b00; }
.note { --tone: var(--soft); }
* { box-sizing: border-box; }
body { max-width: 1120px; margin: 0 auto; padding: 24px; background: var(--paper); color: var(--ink);
  font: 15px/1.45 system-ui, -apple-system, "Segoe UI", Roboto, sans-serif; font-variant-numeric: tabular-nums; }
h1, h2, p, dl, dd, ul, figure, pre { margin: 0; }
h1, h2, p, li, summary, td.words { overflow-wrap: anywhere; }
header, .card, .tiles > div { background: #fff; border: 1px solid var(--rule); border-radius: 8px; padding: 16px 20px; }
header { border-top: 5px solid var(--tone, var(--soft)); margin-bottom: 14px; }
h1 { display: flex; flex-wrap: wrap; align-items: center; gap: 6px 14px; font-size: 25px; line-height: 1.2; }
h2 { font-size: 16px; }
.summary { margin: 12px 0 6px; font-size: 18px; }
.subtitle, figcaption p, footer, dt, dd, th { color: var(--soft); font-size: 13px; font-weight: normal; }
.badge { padding: 2px 8px; border-radius: 5px; background: var(--tone); color: #fff; font-size: 11px; font-weight: bold;
  letter-spacing: 0.05em; text-transform: uppercase; vertical-align: 1px; white-space: nowrap; }
h1 .badge { padding: 6px 12px; font-size: 16px; }
.blocks { display: flex; flex-wrap: wrap; gap: 14px; }
.blocks > * { flex: 1 1 100%; min-width: 0; }
.blocks > .half { flex-basis: 400px; }
.tiles { display: flex; flex-wrap: wrap; gap: 14px; }
.tiles > div { flex: 1 1 140px; padding: 12px 16px; }
.tiles .value { color: var(--tone, var(--ink)); font-size: 25px; font-weight: bold; white-space: nowrap; }
figcaption { display: flex; flex-wrap: wrap; align-items: baseline; gap: 0 12px; }
.chart { min-height: 230px; overflow: hidden; }
.uplot { font-family: inherit; }
.u-legend { font-size: 13px; overflow-wrap: anywhere; }
.u-legend th { color: var(--ink); font-weight: normal; }
.u-legend .u-marker { height: 0; border-width: 3px 0 0 !important; }
.chart:not(:hover) .u-value, .chart:not(:hover) .u-series:first-child, .chart:not(:hover) .u-legend th::after { display: none; }
/* A shadow shows at the edge while there is more to scroll to. */
.scroll { overflow-x: auto; background: linear-gradient(to left, #fff 50%, #fff0) right / 28px 100% no-repeat local,
  linear-gradient(to left, #0003, #0000) right / 10px 100% no-repeat; }
h2 + .scroll, h2 + ul { margin-top: 6px; }
.scroll table { width: 100%; border-collapse: collapse; font-size: 14px; }
.scroll th, .scroll td { padding: 6px 0 6px 20px; text-align: left; vertical-align: top; }
.scroll tr > :first-child { padding-left: 0; }
.scroll tr + tr, .scroll thead + tbody { border-top: 1px solid var(--rule); }
.scroll td.words { min-width: 6.5em; }
.scroll .figure { text-align: right; white-space: nowrap; }
td.passed, td.failed, td.invalid { color: var(--tone); font-weight: bold; }
.findings { padding: 0; list-style: none; font-size: 14px; }
.findings li { display: flex; padding: 3px 0; }
.findings b { flex: 0 0 4.8em; color: var(--tone); }
summary { padding: 4px 0; font-weight: bold; cursor: pointer; }
details > .blocks { margin: 10px 0; }
pre { overflow-x: auto; font-size: 13px; }
footer { margin-top: 20px; }
@media (max-width: 600px) {
  body { padding: 10px; }
  header, .card, .tiles > div { padding: 12px; }
  .blocks, .tiles { gap: 10px; }
  h1, .tiles .value { font-size: 21px; }
  .summary { font-size: 16px; }
  .scroll table, .scroll th { font-size: 12px; }
  .scroll th, .scroll td { padding-left: 8px; }
  .scroll td.words { min-width: 0; overflow-wrap: break-word; }
  .scroll tr:not(:has(.figure)) td + td { overflow-wrap: anywhere; }
}
@media print {
  body { padding: 0; background: none; print-color-adjust: exact; }
  .card, .tiles { break-inside: avoid; }
  details:not([open]) { display: none; }
  .uplot, .u-wrap { max-width: 100%; }
  .u-legend { width: 100%; }
}
`;
