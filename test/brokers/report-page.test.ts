import { existsSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { delimiter, join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { chromium } from 'playwright-core';
import { afterAll, beforeEach, expect, onTestFinished, test } from 'vitest';
import { compareResults, renderComparison, renderReport } from '../../src/workload/index.js';
import { hostile, ramp, single, suite } from '../workload/results.js';

const executablePath = (process.env.PATH ?? '')
  .split(delimiter)
  .flatMap((directory) => ['chromium', 'chromium-browser', 'google-chrome'].map((name) => join(directory, name)))
  .find(existsSync);

const folder = mkdtempSync(join(tmpdir(), 'report-'));
let browser;

beforeEach(async ({ skip }) => {
  if (!executablePath && process.env.CI) throw new Error('CI must have Chromium on its PATH');
  skip(!executablePath, 'there is no Chromium on the PATH');
  browser ??= await chromium.launch({
    executablePath,
    args: ['--disable-gpu', '--disable-quic', '--disable-background-networking'],
  });
});

afterAll(async () => {
  await browser?.close();
  rmSync(folder, { recursive: true });
});

/** Opens a page from a file, unfolds it and waits for its charts. `trouble` gathers errors and any other request. */
async function open(html, width = 1200) {
  const file = join(folder, 'report.html');
  writeFileSync(file, html);
  const page = await browser.newPage({ viewport: { width, height: 900 }, offline: true });
  onTestFinished(() => page.close());
  const trouble = [];
  page.on('pageerror', (error) => trouble.push(error.message));
  page.on('console', (message) => trouble.push(message.text()));
  page.on('request', (request) => request.isNavigationRequest() || trouble.push(request.url()));
  await page.goto(pathToFileURL(file).href);
  await page.$$eval('details', (all) => all.map((details) => details.setAttribute('open', '')));
  await page.locator('.chart:empty').first().waitFor({ state: 'detached' });
  return { page, trouble };
}

/** For each chart, how many pixels have the first line's blue, and the span that the outage's red covers. */
const inks = (page) =>
  page.$$eval('.chart', (charts) =>
    charts.map((chart) => {
      const canvas = chart.querySelector('canvas');
      const { offsetLeft, offsetWidth, offsetTop } = chart.querySelector('.u-over');
      const { data } = canvas.getContext('2d').getImageData(0, offsetTop, canvas.width, canvas.height);
      const red = [];
      let blue = 0;
      for (let at = 0; at < data.length; at += 4) {
        if (data[at] < 60 && data[at + 2] > 220 && data[at + 3] > 100) blue++;
        if (data[at] > 200 && data[at + 1] < 60 && data[at + 3] === 0x22)
          red.push((((at / 4) % canvas.width) - offsetLeft) / offsetWidth);
      }
      return { blue, redFrom: red.reduce((least, share) => Math.min(least, share), 1) };
    }),
  );

const eventually = (read) => expect.poll(read, { timeout: 30_000 });

const comparison = () => {
  const results = ['classic', 'quorum'].map((label) => ({ label, result: single(label) }));
  return renderComparison(results, compareResults(results, { threshold: 0.1 }), 'html');
};

const PAGES = {
  run: [() => renderReport(single(), 'html'), 'passed quorum', 4],
  suite: [() => renderReport(suite(), 'html'), 'passed classic, quorum', 9],
  ramp: [() => renderReport(ramp(), 'html'), 'passed slow-consumer', 10],
  comparison: [comparison, 'failed classic, quorum', 1],
};

test.each(Object.keys(PAGES).flatMap((name) => [1200, 360].map((width) => [name, width])))(
  'the page of a %s draws every chart by itself, and fits %d pixels',
  async (name, width) => {
    const [render, heading, charts] = PAGES[name];
    const { page, trouble } = await open(render(), width);
    expect(await page.textContent('body > :first-child h1')).toBe(heading);
    await eventually(async () => (await inks(page)).filter(({ blue }) => blue > 10).length).toBe(charts);
    expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBe(width);
    expect(trouble).toEqual([]);
  },
);

test('the outage is marked where it happened, and pointing at a chart reads it', async () => {
  const { page } = await open(renderReport(single(), 'html'));
  // It began 2 s into a run of a little over 5.
  for (const { redFrom } of (await inks(page)).slice(0, 2)) expect(redFrom).toBeCloseTo(0.39, 1);
  await page
    .locator('.u-over')
    .first()
    .hover({ position: { x: 290, y: 50 } });
  const { published } = single().runs[0].series[1];
  await eventually(() => page.locator('.u-legend').first().textContent()).toContain(`1.5 spublished${published}/s`);
});

test("on a phone, the comparison's findings and verdicts are in sight without scrolling", async () => {
  const { page } = await open(comparison(), 360);
  const edges = await page.$$eval('td.failed.words, td.passed.words', (cells) =>
    cells.map((cell) => cell.getBoundingClientRect().right),
  );
  expect(edges.length).toBeGreaterThan(2);
  expect(Math.max(...edges)).toBeLessThan(340);
  const lines = await page.$eval('td.failed.words', (cell) => {
    const range = document.createRange();
    range.selectNodeContents(cell);
    return range.getClientRects().length;
  });
  expect(lines, 'the word is not broken').toBe(1);
});

test('charts follow the window', async () => {
  const { page } = await open(renderReport(single(), 'html'));
  await page.setViewportSize({ width: 400, height: 900 });
  await eventually(async () => (await page.locator('canvas').first().boundingBox()).width).toBeLessThan(400);
});

test("users' text stays text", async () => {
  const { page, trouble } = await open(renderReport(hostile(), 'html'));
  for (const place of ['h1', '.u-legend', 'td', 'pre', 'footer']) {
    expect((await page.locator(place).allTextContents()).join(), place).toContain('</script><img src=x');
  }
  expect(await page.evaluate(() => [document.images.length, document.scripts.length, window.ran])).toEqual([
    0,
    1,
    undefined,
  ]);
  expect(trouble).toEqual([]);
});
