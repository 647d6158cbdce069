// What the client's process and the test's have in common: a clock, and a way to tell whether a message has changed.
import { createHash } from 'node:crypto';

/** Milliseconds on the machine's monotonic clock, which all its processes share. */
export const now = () => Number(process.hrtime.bigint() / 1000n) / 1000;

const ADDED_BY_BROKERS = /^(x-delivery-count$|x-death$|x-(first|last)-death-|_AMQ_)/;

/** Everything in a message that must reach its reader unchanged, as one line. */
export function fingerprint({ body, contentType, durable, headers = {} }) {
  const own = Object.entries(headers).filter(([name]) => !ADDED_BY_BROKERS.test(name));
  const digest = createHash('sha1').update(body).digest('hex').slice(0, 8);
  return [`${body.length}B`, digest, contentType, durable, ...own.map((pair) => pair.join('=')).sort()].join(' ');
}
