// What passes between the main thread and the threads that carry the load.
import { AmqpError } from '../../index.js';
import type { Barrier, PartOptions, RunStart } from '../engine/part.js';
import type { LiveInterval, Part } from '../result/schema.js';
import { WorkloadError } from '../spec/error.js';
import type { Workload } from '../spec/schema.js';

export type Stage = 'ready' | Barrier;

export interface WorkerData {
  workload: Workload;
  thread: number;
  /** In shared memory: each thread's count of outstanding messages, and last the other machines' total. */
  outstanding: Float64Array;
  options: Pick<PartOptions, 'runId' | 'embedded' | 'shard' | 'clockOffsetMicros' | 'clockErrorMicros'>;
}

export type ParentMessage = { type: 'stop' | 'hurry' } | { type: 'release'; stage: Stage; startAt: number };

export type WorkerMessage =
  | { type: 'arrived'; stage: Stage; invalidated: boolean }
  | { type: 'start'; start: RunStart }
  | { type: 'interval'; interval: LiveInterval }
  | { type: 'part'; part: Part }
  | { type: 'failure'; failure: SerializedError };

/** An error loses its class on the way out of a thread, and the class decides the exit code. */
export type SerializedError =
  | ({ kind: 'amqp' } & Pick<AmqpError, 'code' | 'scope' | 'message' | 'retryable' | 'brokerCode' | 'brokerText'>)
  | { kind: 'workload'; problems: WorkloadError['problems']; cause: SerializedError | undefined }
  | { kind: 'other'; error: unknown };

export function serializeError(error: unknown): SerializedError {
  if (error instanceof WorkloadError)
    return { kind: 'workload', problems: error.problems, cause: error.cause ? serializeError(error.cause) : undefined };
  if (!(error instanceof AmqpError)) return { kind: 'other', error };
  const { code, scope, message, retryable, brokerCode, brokerText } = error;
  return { kind: 'amqp', code, scope, message, retryable, brokerCode, brokerText };
}

export function deserializeError(failure: SerializedError): unknown {
  if (failure.kind === 'other') return failure.error;
  if (failure.kind === 'amqp') return new AmqpError(failure.code, failure.scope, failure.message, failure);
  return new WorkloadError(failure.problems, failure.cause && { cause: deserializeError(failure.cause) });
}
