import { onThisThread, type RunOptions } from '../run.js';

type Execute = NonNullable<RunOptions['execute']>;

/** Stops a run, as invalid, once messages have waited this long and the broker has settled none of them. */
export function withConfirmTimeout(
  seconds: number,
  onTimeout: (why: string) => void,
  execute: Execute = onThisThread,
): Execute {
  return async (workload, options) => {
    const timeout = new AbortController();
    const orTimeout = (signal?: AbortSignal) => AbortSignal.any([timeout.signal, ...(signal ? [signal] : [])]);
    const detail = `The broker confirmed nothing for ${seconds} s, which is the confirm timeout.`;
    timeout.signal.addEventListener('abort', () => onTimeout(detail));
    let unsettled = 0;
    let heardAtMs = 0;
    const parts = await execute(workload, {
      ...options,
      signal: orTimeout(options.signal),
      hurry: orTimeout(options.hurry),
      onInterval(interval, shown) {
        options.onInterval?.(interval, shown);
        const settled = interval.confirmed + interval.refused + interval.returned;
        if (unsettled <= 0 || settled > 0) heardAtMs = interval.endMs;
        // What was in flight when a connection broke will never be settled.
        unsettled = interval.disconnected > 0 ? 0 : unsettled + interval.published - settled;
        if (interval.phase !== 'drain' && interval.endMs - heardAtMs >= seconds * 1000) timeout.abort();
      },
    });
    return timeout.signal.aborted
      ? parts.map((part) => ({ ...part, stop: { reason: 'client-failed', detail } }))
      : parts;
  };
}
