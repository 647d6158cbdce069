import { execFile } from 'node:child_process';
import { readdirSync, readFileSync } from 'node:fs';
import { promisify } from 'node:util';
import { transformSync } from 'rolldown/utils';

export const pages = ['README.md', ...readdirSync('docs').map((name) => `docs/${name}`)].filter((name) =>
  name.endsWith('.md'),
);

/**
 * Every `js` and `ts` block in the docs. The word after the language, if any, names the real broker that it needs.
 * A `text` block that follows it at once is what it prints.
 */
export const examples = pages.flatMap((page) => {
  const text = readFileSync(page, 'utf8');
  return [...text.matchAll(/^```(js|ts)(?: (\w+))?\n(.*?)^```$(?:\n\n```text\n(.*?)^```$)?/gms)].map((match) => ({
    place: `${page}:${text.slice(0, match.index).split('\n').length}`,
    page,
    language: match[1],
    broker: match[2],
    code: match[3],
    output: match[4],
  }));
});

function withoutTypes(source) {
  const { code, errors } = transformSync('example.mts', source);
  if (errors.length > 0) throw errors[0];
  return code;
}

/** Rejects unless the example exits with 0, by itself. */
export function runExample({ language, code }, url) {
  const source = code.replaceAll("'amqp://localhost'", JSON.stringify(url));
  const program = language === 'ts' ? withoutTypes(source) : source;
  return promisify(execFile)(process.execPath, ['--input-type=module', '--eval', program], { timeout: 50_000 });
}
