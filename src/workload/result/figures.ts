// Adds up what the parts measured of some paths, or of one subscriber.
import { NO_VALUES } from '../measure/histogram.js';
import type { Accounts } from './accounts.js';
import { findGaps, lengthOf } from './downtime.js';
import { addUp, greatest, recordOf, sum } from './helpers.js';
import { type Churn, type Figures, type Histograms, HOLDS, type Part, type RunResult, type Service } from './schema.js';
import { mergeHistograms } from './series.js';

export type Window = Part['window'];

/** Messages are published in the one, and consumed in the other. */
export interface Windows {
  window: Window;
  consumeWindow: Window;
}

export const seconds = ({ startMs, endMs }: Window): number => (endMs - startMs) / 1000;
export const perSecond = (count: number, span: Window): number =>
  seconds(span) > 0 ? Math.round((count / seconds(span)) * 1000) / 1000 : 0;

/** What is known of one path or subscriber. */
export interface Share {
  accounts: Accounts;
  measured: Part['paths'][number]['measured'][];
  histograms: Histograms[];
  churn?: Churn[];
}

export function figuresOf(
  shares: readonly Share[],
  { window, consumeWindow }: Windows,
  all = shares.flatMap(({ histograms }) => histograms),
): Figures {
  const measured = shares.flatMap((share) => share.measured);
  const receipts = (key: 'mirror' | 'replies') => {
    const some = shares.flatMap(({ accounts }) => accounts[key] ?? []);
    return some.length > 0 && { [key]: addUp(some) };
  };
  const churn = shares.flatMap((share) => share.churn ?? []);
  const reason = churn.find((one) => one.reason)?.reason;
  const { histograms, latencyMicros } = mergeHistograms(all);
  return {
    messages: addUp(shares.map(({ accounts }) => accounts.messages)),
    rate: recordOf(['published', 'confirmed', 'consumed', 'publishedBytes'], (key) =>
      perSecond(
        sum(measured, (one) => one[key]),
        key === 'consumed' ? consumeWindow : window,
      ),
    ),
    ...receipts('mirror'),
    ...receipts('replies'),
    ...(churn.length > 0 && {
      churn: {
        ...recordOf(['connections', 'sessions', 'failed'], (key) => sum(churn, (one) => one[key])),
        ...(reason && { reason }),
      },
    }),
    latencyMicros: {
      ...recordOf(['endToEnd', 'fromSend', 'confirm', 'sendLag', 'ownLag'], () => NO_VALUES),
      ...latencyMicros,
    },
    histograms,
  };
}

export function describeGenerator(parts: readonly Part[], window: Window): RunResult['generator'] {
  const processes = [...new Set(parts.map(({ usage }) => usage.processId))].map((id) =>
    parts.filter(({ usage }) => usage.processId === id),
  );
  const publisherMs = sum(parts, (part) => part.publishers) * seconds(window) * 1000;
  const share = (ms: number) => (publisherMs > 0 ? Math.min(1, Math.round((ms / publisherMs) * 1000) / 1000) : 0);
  return {
    parts: parts.length,
    busy: greatest(parts, (part) => part.busy),
    ...recordOf(['cpuSeconds', 'peakRssBytes'], (key) =>
      sum(processes, (threads) => greatest(threads, ({ usage }) => usage[key])),
    ),
    held: recordOf(HOLDS, (hold) => share(sum(parts, (part) => part.heldMs[hold]))),
  };
}

/** The parts' paths must be those of the shares. `usual` has the latencies by which a gap is told from a slow link. */
export function describeService(
  parts: readonly Part[],
  shares: readonly Share[],
  usual: Pick<Figures, 'latencyMicros'>,
): Service {
  const accounts = shares.map((share) => share.accounts);
  const failures = addUp(accounts.map((one) => one.failures));
  const due = sum(accounts, ({ messages }) => messages.published + messages.missedSchedule);
  const failed = sum(Object.values(failures), (count) => count);
  const gaps = findGaps(
    parts,
    accounts.map(({ starved }) => starved),
    usual,
  );
  const downtimeMs = Math.round(sum(gaps, lengthOf));
  return { due, failed, errorRate: due > 0 ? failed / due : 0, failures, downtimeMs, gaps };
}
