import { execFile } from 'node:child_process';
import { readdirSync, readFileSync } from 'node:fs';
import { promisify } from 'node:util';
import { transformSync } from 'rolldown/utils';
import { expect } from 'vitest';

export const pages = ['README.md', ...readdirSync('docs').map((name) => `docs/${name}`)].filter((name) =>
  name.endsWith('.md'),
);

/**
 * Every `js` and `ts` block in the docs. The word after the language, if any, names the real broker that it needs.
 * A `text` block that follows it at once is what it prints. `source` is as written, and `code` is JavaScript.
 */
export const examples = pages.flatMap((page) => {
  const text = readFileSync(page, 'utf8');
  return [...text.matchAll(/^```(js|ts)(?: (\w+))?\n(.*?)^```$(?:\n\n```text\n(.*?)^```$)?/gms)].map((match) => ({
    place: `${page}:${text.slice(0, match.index).split('\n').length}`,
    page,
    broker: match[2],
    source: match[3],
    code: match[1] === 'ts' ? withoutTypes(match[3]) : match[3],
    output: match[4],
  }));
});

function withoutTypes(source) {
  const { code, errors } = transformSync('example.mts', source);
  if (errors.length > 0) throw errors[0];
  return code;
}

/** Rejects unless the example exits with 0, by itself. */
export function runExample(code, url) {
  // Stripping the types changes the quotes.
  const program = code.replaceAll(/['"]amqp:\/\/localhost['"]/g, JSON.stringify(url));
  expect(program, 'it must reach only the broker that the test started').not.toContain('amqp://localhost');
  return promisify(execFile)(process.execPath, ['--input-type=module', '--eval', program], { timeout: 50_000 });
}

export const TUTORIAL = 'docs/tutorial-client.md';

/** Each step uses what the last one left on the broker. */
export async function followTutorial(url) {
  const steps = examples.filter(({ page }) => page === TUTORIAL);
  expect(steps.length).toBeGreaterThan(0);
  for (const step of steps) {
    expect(await runExample(step.code, url), step.place).toEqual({ stdout: step.output, stderr: '' });
  }
}
