/**
 * One host name may have several addresses, of which some are dead. Node tries them in turn, but it abandons each
 * after 250 ms, and it is content with the first that accepts TCP, even if that one then hangs up.
 *
 * Here an attempt is a whole handshake, and none is abandoned until one has won. The next address is tried as soon as
 * an attempt fails, or has not connected in 250 ms (RFC 8305), or has used up its share of the timeout.
 */
import dns from 'node:dns';
import net from 'node:net';
import { AmqpError, type ErrorCode } from '../support/errors.js';
import { onAbort } from '../support/signal.js';
import type { Settings } from './options.js';
import { dialError, type Route } from './transport.js';
import { hostAndPort } from './url.js';

const HEAD_START_MILLIS = 250;

/** Another address may do better. A refusal by the broker, such as of a password, is not repeated there. */
const OF_ONE_ADDRESS: ErrorCode[] = ['TLS_FAILED', 'PROTOCOL_MISMATCH', 'CODEC', 'LIMIT_EXCEEDED'];

/** One entry of `undefined` where it is not for us to choose. */
function addressesOf({ url, options: { stream, tls } }: Settings): Promise<(dns.LookupAddress | undefined)[]> {
  const isChosen = stream ?? tls?.lookup ?? tls?.host ?? tls?.path ?? tls?.socket;
  if (isChosen !== undefined || net.isIP(url.host) !== 0) return Promise.resolve([undefined]);
  return new Promise((resolve, reject) => {
    dns.lookup(url.host, { all: true, hints: dns.ADDRCONFIG }, (error, addresses) => {
      if (error) reject(dialError(error, hostAndPort(url)));
      else resolve(addresses);
    });
  });
}

/** Resolves to the first attempt that succeeds. One that succeeds later is given to `discard`. */
export async function raceAddresses<T>(
  settings: Settings,
  signal: AbortSignal,
  attempt: (route: Route, signal: AbortSignal) => Promise<T>,
  discard: (late: T) => void,
): Promise<T> {
  const untried = await addressesOf(settings);
  const share = settings.connectTimeout / untried.length;
  const running = new Set<AbortController>();
  let timer: NodeJS.Timeout | undefined;
  let failure: AmqpError | undefined;
  let isOver = false;

  return new Promise((resolve, reject) => {
    const finish = (): void => {
      isOver = true;
      clearTimeout(timer);
      unwatch();
      for (const stop of running) stop.abort();
    };
    const giveUp = (error: unknown): void => {
      finish();
      reject(error);
    };
    const nextIn = (millis: number): void => {
      clearTimeout(timer);
      if (untried.length > 0 && !isOver) timer = setTimeout(next, millis);
    };
    const next = (): void => {
      const stop = new AbortController();
      const route = { address: untried.shift(), connected: () => nextIn(share) };
      running.add(stop);
      nextIn(Math.min(HEAD_START_MILLIS, share));
      const won = (result: T): void => {
        running.delete(stop);
        if (isOver) discard(result);
        finish();
        resolve(result);
      };
      const lost = (error: AmqpError): void => {
        running.delete(stop);
        if (isOver) return;
        // An address that answered says more than one that could not be reached.
        if (failure === undefined || error.code !== 'CONNECT_FAILED') failure = error;
        const isFinal = !error.retryable && !OF_ONE_ADDRESS.includes(error.code);
        if (isFinal || untried.length + running.size === 0) giveUp(failure);
        else if (untried.length > 0) next();
      };
      attempt(route, stop.signal).then(won, lost);
    };
    const abandon = (): void => giveUp(new AmqpError('ABORTED', 'connection', 'connecting was abandoned'));
    const unwatch = onAbort(signal, abandon);
    if (signal.aborted) abandon();
    else next();
  });
}
