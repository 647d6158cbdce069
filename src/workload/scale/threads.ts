import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';
import { Worker } from 'node:worker_threads';
import { Clock } from '../engine/clock.js';
import type { PartOptions } from '../engine/part.js';
import type { Part } from '../result/schema.js';
import { WorkloadError } from '../spec/error.js';
import type { Workload } from '../spec/schema.js';
import { IntervalJoiner } from './interval-joiner.js';
import { type Assignment, fromFailure, type News, type Order, type Stage } from './messages.js';

/** Time for the order to start to reach every thread. */
const LEAD_MS = 50;

function workerFile(): string {
  const root = dirname(createRequire(import.meta.url).resolve('amqpwire/package.json'));
  return join(root, 'dist/workload/scale/worker.js');
}

/** The threads of one run. To the outside they are one part: they start together, and meet other parts as one. */
class Crew {
  readonly #options: PartOptions;
  readonly #working = new Set<Worker>();
  readonly #absent: Record<Stage, Set<Worker>> = { ready: new Set(), published: new Set(), drained: new Set() };
  readonly #joiner: IntervalJoiner;
  readonly #parts: Part[] = [];
  readonly #errors: unknown[] = [];
  readonly #exits: Promise<unknown>[] = [];
  #shown: Workload | undefined;
  #spoiled = false;

  constructor(workload: Workload, options: PartOptions, threads: number) {
    const { runId, embedded, clockOffsetMicros, clockErrorMicros, shard = { index: 0, count: 1 } } = options;
    this.#options = options;
    this.#joiner = new IntervalJoiner(threads, (interval) => options.onInterval?.(interval, this.#shown as Workload));
    for (let thread = 0; thread < threads; thread++) {
      // Connections are dealt to parts in order, so this order loads every machine before any gets a second thread.
      const place = { index: thread * shard.count + shard.index, count: threads * shard.count };
      this.#hire(thread, { workload, options: { runId, embedded, clockOffsetMicros, clockErrorMicros, shard: place } });
    }
  }

  async finish(): Promise<Part[]> {
    const { signal, hurry } = this.#options;
    const passOn = () => {
      if (signal?.aborted) this.#order({ type: 'stop' });
      if (hurry?.aborted) this.#order({ type: 'hurry' });
    };
    for (const each of [signal, hurry]) each?.addEventListener('abort', passOn);
    passOn();
    await Promise.all(this.#exits);
    for (const each of [signal, hurry]) each?.removeEventListener('abort', passOn);
    if (this.#errors.length > 0) throw this.#errors[0];
    return this.#parts;
  }

  #hire(thread: number, workerData: Assignment): void {
    // The parent's flags, such as --input-type, may not suit a thread that starts from a file.
    const worker = new Worker(workerFile(), { workerData, execArgv: [] });
    for (const group of [this.#working, ...Object.values(this.#absent)]) group.add(worker);
    worker.on('message', (news: News) => this.#guard(() => this.#hear(worker, thread, news)));
    worker.on('error', (error) => this.#fail(error));
    const exit = new Promise((resolve) => worker.once('exit', resolve));
    this.#exits.push(
      exit.then(() => {
        this.#working.delete(worker);
        for (const stage of Object.keys(this.#absent) as Stage[]) this.#guard(() => this.#arrive(worker, stage));
      }),
    );
  }

  #hear(worker: Worker, thread: number, news: News): Promise<unknown> | undefined {
    switch (news.type) {
      case 'start':
        if (this.#shown || this.#errors.length > 0) return;
        this.#shown = news.start.workload;
        this.#options.onStart?.(news.start);
        return;
      case 'interval':
        if (this.#errors.length === 0) this.#joiner.add(thread, news.interval);
        return;
      case 'arrived':
        this.#spoiled ||= news.spoiled;
        if (news.spoiled) this.#order({ type: 'stop' });
        if (news.stage === 'drained') this.#guard(() => this.#joiner.end(thread));
        return this.#arrive(worker, news.stage);
      case 'part':
        this.#parts[thread] = news.part;
        return worker.terminate();
      case 'failure':
        this.#fail(fromFailure(news.failure));
        return worker.terminate();
    }
  }

  async #arrive(worker: Worker, stage: Stage): Promise<void> {
    const absent = this.#absent[stage];
    if (!absent.delete(worker) || absent.size > 0) return;
    const { startAt, meet, clockOffsetMicros } = this.#options;
    let agreed: number | undefined;
    try {
      if (this.#errors.length > 0) return;
      if (stage === 'ready') agreed = typeof startAt === 'function' ? await startAt() : startAt;
      else await meet?.(stage, this.#spoiled);
    } catch (error) {
      this.#fail(error);
    } finally {
      this.#order({ type: 'release', stage, startAt: agreed ?? new Clock(clockOffsetMicros).now() / 1000 + LEAD_MS });
    }
  }

  /** A listener that throws must not leave threads running. */
  async #guard(act: () => unknown): Promise<void> {
    try {
      await act();
    } catch (error) {
      this.#fail(error);
    }
  }

  #fail(error: unknown): void {
    this.#errors.push(error);
    this.#order({ type: 'stop' });
    this.#order({ type: 'hurry' });
  }

  #order(order: Order): void {
    for (const worker of this.#working) worker.postMessage(order);
  }
}

/** For `RunOptions.execute`: deals a workload's connections over this many worker threads. */
export function onThreads(threads: number): (workload: Workload, options: PartOptions) => Promise<Part[]> {
  if (!Number.isInteger(threads) || threads < 1) throw new WorkloadError('threads: use a whole number of 1 or more');
  return (workload, options) => new Crew(workload, options, threads).finish();
}
