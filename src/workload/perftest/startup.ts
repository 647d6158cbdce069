import { connect } from '../../index.js';
import type { Workload } from '../spec/schema.js';

/** Waits until `needed` of the brokers let a client in, and gives the workload those. It rejects with why one did not. */
export async function awaitBrokers(workload: Workload, seconds: number, needed?: number): Promise<Workload> {
  const urls = [workload.broker ?? []].flat();
  const enough = new AbortController();
  const up = new Set<string>();
  const outcomes = await Promise.allSettled(
    urls.map(async (url) => {
      const options = { protocol: workload.protocol, waitFor: seconds * 1000, signal: enough.signal };
      await (await connect(url, options)).close();
      if (up.add(url).size >= (needed ?? urls.length)) enough.abort();
    }),
  );
  const failure = outcomes.find((outcome) => outcome.status === 'rejected');
  if (failure && !enough.signal.aborted) throw failure.reason;
  return failure ? { ...workload, broker: urls.filter((url) => up.has(url)) } : workload;
}
