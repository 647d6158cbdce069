import { execFile } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { expect, test } from 'vitest';
import { scratchFolder } from '../support/program.js';

const page = readFileSync('docs/tutorial-generator.md', 'utf8');
const blocks = (language) =>
  [...page.matchAll(new RegExp(`^\`\`\`${language}\\n(.*?)\\n\`\`\`$`, 'gms'))].map(([, text]) => text);

/** As the page says, a busy machine can make the generator late. The reader then tries again, and so does this. */
const TRIES = 5;
const WAS_LATE = /generator fell behind|generator's own lag|generator was \d+% busy|generator at its limit/i;

function amqpwire(line, cwd) {
  const args = [resolve('dist/cli/main.js'), ...line.replace('$ npx amqpwire ', '').split(' ')];
  return new Promise((done) => {
    execFile(process.execPath, args, { cwd, env: { ...process.env, AMQP_URL: '' } }, (error, stdout, stderr) =>
      done({ code: error?.code ?? 0, output: stdout + stderr }),
    );
  });
}

test("the generator's tutorial works as written, and prints what it shows", { timeout: 300_000 }, async () => {
  const folder = scratchFolder();
  for (const text of blocks('yaml')) writeFileSync(join(folder, /^# (\S+)/.exec(text)[1]), text);
  expect(blocks('console')).toHaveLength(6);
  for (const block of blocks('console')) {
    const [line, ...shown] = block.split('\n');
    let result = await amqpwire(line, folder);
    for (let tries = 1; tries < TRIES && WAS_LATE.test(result.output); tries++) result = await amqpwire(line, folder);
    for (const text of shown) expect(result.output, line).toContain(text);
    expect(result.code, result.output).toBe(block.includes('FAILED') ? 1 : 0);
  }
  expect(readFileSync(join(folder, 'orders.html'), 'utf8')).toContain('<title>orders: passed</title>');
});
