import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';
import { Worker } from 'node:worker_threads';
import { Clock } from '../engine/clock.js';
import type { PartOptions } from '../engine/part.js';
import type { Part } from '../result/schema.js';
import { WorkloadError } from '../spec/error.js';
import type { Workload } from '../spec/schema.js';
import { IntervalJoiner } from './interval-joiner.js';
import {
  deserializeError,
  type ParentMessage,
  type Stage,
  type WorkerData,
  type WorkerMessage,
} from './thread-messages.js';

/** The start is set this far ahead, so that every thread hears of it in time. */
const LEAD_MS = 50;
const SHARE_EVERY_MS = 50;

function workerFile(): string {
  const root = dirname(createRequire(import.meta.url).resolve('amqpwire/package.json'));
  return join(root, 'dist/workload/scale/worker.js');
}

/**
 * The worker threads of one run, each running one part. A thread that reaches a barrier says so and waits. When all have,
 * the pool waits at the same barrier for any other machines, and then releases its threads.
 */
class WorkerPool {
  readonly #options: PartOptions;
  readonly #working = new Set<Worker>();
  readonly #notArrived: Record<Stage, Set<Worker>> = { ready: new Set(), published: new Set(), drained: new Set() };
  readonly #joiner: IntervalJoiner;
  readonly #outstanding: Float64Array;
  readonly #parts: Part[] = [];
  readonly #errors: unknown[] = [];
  readonly #exits: Promise<unknown>[] = [];
  #shown: Workload | undefined;
  #invalidated = false;

  constructor(workload: Workload, options: PartOptions, threads: number) {
    const { runId, embedded, clockOffsetMicros, clockErrorMicros, shard = { index: 0, count: 1 } } = options;
    this.#options = options;
    this.#joiner = new IntervalJoiner(threads, (interval) => options.onInterval?.(interval, this.#shown as Workload));
    const outstanding = new Float64Array(new SharedArrayBuffer((threads + 1) * Float64Array.BYTES_PER_ELEMENT));
    this.#outstanding = outstanding;
    for (let thread = 0; thread < threads; thread++) {
      // Connections go to the parts round-robin. With this numbering, every machine gets one before any gets a second.
      const place = { index: thread * shard.count + shard.index, count: threads * shard.count };
      this.#spawn(thread, {
        workload,
        thread,
        outstanding,
        options: { runId, embedded, clockOffsetMicros, clockErrorMicros, shard: place },
      });
    }
  }

  async finish(): Promise<Part[]> {
    const { signal, hurry } = this.#options;
    const passOn = () => {
      if (signal?.aborted) this.#broadcast({ type: 'stop' });
      if (hurry?.aborted) this.#broadcast({ type: 'hurry' });
    };
    for (const each of [signal, hurry]) each?.addEventListener('abort', passOn);
    passOn();
    const sharing = setInterval(() => this.#shareOutstanding(), SHARE_EVERY_MS);
    await Promise.all(this.#exits);
    clearInterval(sharing);
    for (const each of [signal, hurry]) each?.removeEventListener('abort', passOn);
    if (this.#errors.length > 0) throw this.#errors[0];
    return this.#parts;
  }

  #shareOutstanding(): void {
    const own = this.#outstanding.subarray(0, -1);
    this.#outstanding[own.length] = this.#options.shareOutstanding?.(own.reduce((total, count) => total + count)) ?? 0;
  }

  #spawn(thread: number, workerData: WorkerData): void {
    // The parent's flags, such as --input-type, may not suit a thread that starts from a file.
    const worker = new Worker(workerFile(), { workerData, execArgv: [] });
    for (const group of [this.#working, ...Object.values(this.#notArrived)]) group.add(worker);
    worker.on('message', (message: WorkerMessage) => this.#guard(() => this.#onMessage(worker, thread, message)));
    worker.on('error', (error) => this.#fail(error));
    const exit = new Promise((resolve) => worker.once('exit', resolve));
    this.#exits.push(
      exit.then(() => {
        this.#working.delete(worker);
        for (const stage of Object.keys(this.#notArrived) as Stage[]) this.#guard(() => this.#arrive(worker, stage));
      }),
    );
  }

  #onMessage(worker: Worker, thread: number, message: WorkerMessage): Promise<unknown> | undefined {
    switch (message.type) {
      case 'start':
        if (this.#shown || this.#errors.length > 0) return;
        this.#shown = message.start.workload;
        this.#options.onStart?.(message.start);
        return;
      case 'interval':
        if (this.#errors.length === 0) this.#joiner.add(thread, message.interval);
        return;
      case 'arrived':
        this.#invalidated ||= message.invalidated;
        if (message.invalidated) this.#broadcast({ type: 'stop' });
        if (message.stage === 'drained') this.#guard(() => this.#joiner.end(thread));
        return this.#arrive(worker, message.stage);
      case 'part':
        this.#parts[thread] = message.part;
        return worker.terminate();
      case 'failure':
        this.#fail(deserializeError(message.failure));
        return worker.terminate();
    }
  }

  async #arrive(worker: Worker, stage: Stage): Promise<void> {
    const notArrived = this.#notArrived[stage];
    if (!notArrived.delete(worker) || notArrived.size > 0) return;
    const { startAt, waitAt, clockOffsetMicros } = this.#options;
    let agreed: number | undefined;
    try {
      if (this.#errors.length > 0) return;
      if (stage === 'ready') agreed = typeof startAt === 'function' ? await startAt() : startAt;
      else await waitAt?.(stage, this.#invalidated);
    } catch (error) {
      this.#fail(error);
    } finally {
      this.#broadcast({
        type: 'release',
        stage,
        startAt: agreed ?? new Clock(clockOffsetMicros).now() / 1000 + LEAD_MS,
      });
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
    this.#broadcast({ type: 'stop' });
    this.#broadcast({ type: 'hurry' });
  }

  #broadcast(message: ParentMessage): void {
    for (const worker of this.#working) worker.postMessage(message);
  }
}

/** For `RunOptions.execute`: spreads a workload's connections over this many worker threads. */
export function onThreads(threads: number): (workload: Workload, options: PartOptions) => Promise<Part[]> {
  if (!Number.isInteger(threads) || threads < 1) throw new WorkloadError('threads: use a whole number of 1 or more');
  return (workload, options) => new WorkerPool(workload, options, threads).finish();
}
