/** What users write to send a message, compiled against the built package. */
import { spawnSync } from 'node:child_process';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it, onTestFinished } from 'vitest';

const program = `
import type { Publisher, ReceivedMessage } from '../index.js';
interface Headers { tenant: string; attempt?: number }
declare const message: ReceivedMessage;
declare const headers: Headers;
declare const old: Publisher<'0-9-1'>;
declare const modern: Publisher<'1.0'>;

export const body: Buffer = { ...message }.body;
${['old', 'modern']
  .map(
    (publisher) => `
${publisher}.send(message);
${publisher}.send({ ...message, ttl: 5000 });
${publisher}.send(message.toObject());
${publisher}.send({ body: 'x', headers, to: message.replyTo });`,
  )
  .join('')}
// @ts-expect-error It has no body.
old.send({ ttl: 5000 });
// @ts-expect-error Only 1.0 has a subject.
old.send({ body: 'x', subject: 's' });
`;

it('a received message can be sent on, and an interface can be the headers', () => {
  const folder = mkdtempSync(join('dist', 'types-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  writeFileSync(join(folder, 'program.ts'), program);
  const flags = '--ignoreConfig --noEmit --strict --skipLibCheck --module nodenext --types node'.split(' ');
  const { status, stdout } = spawnSync('npx', ['tsc', ...flags, join(folder, 'program.ts')], { encoding: 'utf8' });
  expect({ status, stdout }).toEqual({ status: 0, stdout: '' });
});
