import { setTimeout as sleep } from 'node:timers/promises';
import { ManagementApi, ManagementError } from './api.js';
import { History } from './history.js';
import { type Readings, requestsFor } from './requests.js';
import type { BrokerSample, BrokerSide } from './schema.js';

const TIMEOUT_MS = 5000;
/** For the readings that the run waits for: the first and the last. */
const SHORT_TIMEOUT_MS = 2000;
const SHORTEST_PERIOD_MS = 500;
const LONGEST_PERIOD_MS = 5000;
/** Asking is work for the broker under test. One that is slow to answer is given this many times as long to rest. */
const REST = 3;

type Subject = keyof Readings;

export interface SamplerOptions {
  urls: string | readonly string[];
  vhost: string;
  queues: Iterable<string>;
  /** The run's interval. */
  intervalMs: number;
}

/** Reads the management API while a run lasts. Whatever the API does, it never throws. */
export class ManagementSampler {
  readonly #api: ManagementApi;
  readonly #requests: ReturnType<typeof requestsFor>;
  readonly #history: History;
  readonly #periodMs: number;
  /** A refused login is not tried again: each try is a warning in the broker's log, and may lock the account. */
  readonly #refusals = new Map<Subject, string>();
  readonly #stopped = new AbortController();
  #elapsedMs = () => 0;
  #polling: Promise<void> | undefined;

  constructor({ urls, vhost, queues, intervalMs }: SamplerOptions) {
    this.#api = new ManagementApi(urls, TIMEOUT_MS);
    this.#requests = requestsFor(vhost);
    this.#history = new History(queues);
    this.#periodMs = Math.min(LONGEST_PERIOD_MS, Math.max(SHORTEST_PERIOD_MS, intervalMs));
  }

  /** Takes the reading for time 0. Node loads `fetch` on first use, which would otherwise show in the latencies. */
  prepare(): Promise<void> {
    return this.#read(AbortSignal.timeout(SHORT_TIMEOUT_MS));
  }

  start(elapsedMs: () => number): void {
    this.#elapsedMs = () => Math.max(0, Math.round(elapsedMs()));
    this.#polling = this.#poll();
  }

  stop(): void {
    this.#stopped.abort();
  }

  /** Stops, after a last reading. */
  async finish(): Promise<BrokerSide> {
    this.stop();
    await this.#polling;
    await this.#read(AbortSignal.timeout(SHORT_TIMEOUT_MS));
    return this.#history.finish(this.#elapsedMs());
  }

  async #poll(): Promise<void> {
    const { signal } = this.#stopped;
    for (let tookMs = 0; ; ) {
      const restMs = Math.max(this.#periodMs - tookMs, Math.min(LONGEST_PERIOD_MS, tookMs * REST));
      await sleep(restMs, undefined, { signal }).catch(() => {});
      if (signal.aborted) return;
      const before = this.#elapsedMs();
      await this.#read(signal);
      tookMs = this.#elapsedMs() - before;
    }
  }

  async #read(signal: AbortSignal): Promise<void> {
    const history = this.#history;
    const atMs = this.#elapsedMs();
    const figures: Partial<BrokerSample> = {};
    const failures: { subject: Subject; why: string }[] = [];
    const ask = async <One extends Subject>(subject: One, add: (atMs: number, answer: Readings[One]) => unknown) => {
      try {
        const refusal = this.#refusals.get(subject);
        if (refusal !== undefined) throw new ManagementError(refusal);
        const answer = await this.#api.get(this.#requests[subject], signal);
        Object.assign(figures, add.call(history, this.#elapsedMs(), answer));
      } catch (error) {
        const { message, refused } = error as ManagementError;
        if (refused) this.#refusals.set(subject, message);
        failures.push({ subject, why: message });
      }
    };
    await Promise.all([
      ask('queues', history.addQueues),
      // Policies seldom change, so they are read until they are known, and again at the end.
      (!history.knowsPolicies || this.#stopped.signal.aborted) && ask('policies', history.addPolicies),
      ask('nodes', history.addNodes),
      ask('alarms', history.addAlarms),
    ]);
    // A request that we broke off says nothing of the API.
    if (signal !== this.#stopped.signal || !signal.aborted) history.addSample(atMs, figures, failures);
  }
}
