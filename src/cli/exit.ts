import { closeSync } from 'node:fs';
import { AmqpError } from '../support/errors.js';
import { WorkloadError } from '../workload/spec/error.js';

export const EXIT = { passed: 0, failed: 1, invalid: 2, usage: 3, unreachable: 4 } as const;

/** Flags or input that a command cannot use. */
export class UsageError extends Error {
  override readonly name = 'UsageError';
}

/** Undefined for an error that nobody expected, which is our own fault. */
export function exitCodeFor(error: unknown): number | undefined {
  if (error instanceof UsageError || error instanceof WorkloadError) return EXIT.usage;
  if (!(error instanceof AmqpError)) return undefined;
  if (error.code === 'INVALID_ARGUMENT') return EXIT.usage;
  return error.scope === 'connection' ? EXIT.unreachable : EXIT.failed;
}

/** Prints an error, and returns the exit code for it. */
export function reportError(error: unknown): number {
  const code = exitCodeFor(error);
  const text = String(error instanceof Error ? (code === undefined ? error.stack : error.message) : error);
  // A broker's words or a file's keys may hold control characters, which a terminal would obey.
  for (const line of text.split('\n')) process.stderr.write(`amqpwire: ${line.replace(/\p{Cc}/gu, '\ufffd')}\n`);
  return code ?? EXIT.invalid;
}

/** npm and a terminal can each pass on the same Ctrl-C. */
const SAME_KEYPRESS_MS = 200;

/** As it exits, Node restores the modes of each terminal that it still has open, and aborts if that has hung up. */
function closeStandardStreams(): void {
  for (const descriptor of [0, 1, 2]) closeSync(descriptor);
}

/** The first Ctrl-C, SIGTERM or SIGHUP aborts `signal`, the second `hurry`, and the third ends the process. */
export function onInterrupt(): { signal: AbortSignal; hurry: AbortSignal } {
  const gently = new AbortController();
  const atOnce = new AbortController();
  let lastAt = 0;
  const escalate = () => {
    if (Date.now() - lastAt < SAME_KEYPRESS_MS) return;
    lastAt = Date.now();
    if (atOnce.signal.aborted) process.exit(130);
    if (!gently.signal.aborted) process.stderr.write('Stopping. Press Ctrl-C again to stop sooner.\n');
    (gently.signal.aborted ? atOnce : gently).abort();
  };
  process.on('SIGINT', escalate).on('SIGTERM', escalate).on('SIGHUP', escalate);
  process.once('SIGHUP', () => process.once('exit', closeStandardStreams));
  return { signal: gently.signal, hurry: atOnce.signal };
}
