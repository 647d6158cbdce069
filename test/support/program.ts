import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { onTestFinished } from 'vitest';

/** Starts a program that ends with the test. `printed` resolves to the first match in what it has written. */
export function startProgram(program, args, { env = {}, input = '' } = {}) {
  const child = spawn(program, args.map(String), { env: { ...process.env, AMQP_URL: '', ...env } });
  onTestFinished(() => void child.kill('SIGKILL'));
  child.stdin.on('error', () => {}).end(input);
  const output = { stdout: '', stderr: '' };
  const watchers = new Set<() => void>();
  for (const stream of ['stdout', 'stderr']) {
    child[stream].setEncoding('utf8').on('data', (text) => {
      output[stream] += text;
      for (const watcher of watchers) watcher();
    });
  }
  const ended = once(child, 'close').then(([code]) => ({ code, ...output }));
  const printed = (pattern) =>
    new Promise((resolve, reject) => {
      const look = () => {
        const match = pattern.exec(output.stdout + output.stderr);
        if (match) resolve(match);
      };
      watchers.add(look);
      look();
      ended.then(() => reject(new Error(`It ended without printing ${pattern}:\n${output.stdout}${output.stderr}`)));
    });
  return { child, ended, printed };
}

export const startCommand = (args, options?) => startProgram(process.execPath, ['dist/cli/main.js', ...args], options);

export const command = (args, options?) => startCommand(args, options).ended;

/** A folder that is removed after the test. */
export function scratchFolder() {
  const folder = mkdtempSync(join(tmpdir(), 'amqpwire-'));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

export function scratchFile(name, content) {
  const file = join(scratchFolder(), name);
  writeFileSync(file, content);
  return file;
}
