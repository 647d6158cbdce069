import { execFile } from 'node:child_process';
import { readdirSync, readFileSync } from 'node:fs';
import { promisify } from 'node:util';

export const pages = ['README.md', ...readdirSync('docs').map((name) => `docs/${name}`)].filter((name) =>
  name.endsWith('.md'),
);

/** Every `js` block in the docs. The word after `js`, if any, names the real broker that it needs. */
export const examples = pages.flatMap((page) => {
  const text = readFileSync(page, 'utf8');
  return [...text.matchAll(/^```js(?: (\w+))?\n(.*?)^```$/gms)].map((match) => ({
    place: `${page}:${text.slice(0, match.index).split('\n').length}`,
    broker: match[1],
    code: match[2],
  }));
});

/** Rejects unless the example exits with 0, by itself. */
export function runExample(code, url) {
  const program = code.replaceAll(/'amqp:\/\/localhost'/g, JSON.stringify(url));
  return promisify(execFile)(process.execPath, ['--input-type=module', '--eval', program], { timeout: 50_000 });
}
