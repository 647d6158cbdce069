// What passes between the main thread and the threads that carry the load.
import { AmqpError } from '../../index.js';
import type { Meeting, PartOptions, RunStart } from '../engine/part.js';
import type { Interval, Part } from '../result/schema.js';
import { WorkloadError } from '../spec/error.js';
import type { Workload } from '../spec/schema.js';

export type Stage = 'ready' | Meeting;

export interface Assignment {
  workload: Workload;
  options: Pick<PartOptions, 'runId' | 'embedded' | 'shard' | 'clockOffsetMicros' | 'clockErrorMicros'>;
}

export type Order = { type: 'stop' | 'hurry' } | { type: 'release'; stage: Stage; startAt: number };

export type News =
  | { type: 'arrived'; stage: Stage; spoiled: boolean }
  | { type: 'start'; start: RunStart }
  | { type: 'interval'; interval: Interval }
  | { type: 'part'; part: Part }
  | { type: 'failure'; failure: Failure };

/** An error loses its class on the way out of a thread, and the class decides the exit code. */
export type Failure =
  | ({ kind: 'amqp' } & Pick<AmqpError, 'code' | 'scope' | 'message' | 'retryable' | 'brokerCode' | 'brokerText'>)
  | { kind: 'workload'; problems: WorkloadError['problems']; cause: Failure | undefined }
  | { kind: 'other'; error: unknown };

export function toFailure(error: unknown): Failure {
  if (error instanceof WorkloadError)
    return { kind: 'workload', problems: error.problems, cause: error.cause ? toFailure(error.cause) : undefined };
  if (!(error instanceof AmqpError)) return { kind: 'other', error };
  const { code, scope, message, retryable, brokerCode, brokerText } = error;
  return { kind: 'amqp', code, scope, message, retryable, brokerCode, brokerText };
}

export function fromFailure(failure: Failure): unknown {
  if (failure.kind === 'other') return failure.error;
  if (failure.kind === 'amqp') return new AmqpError(failure.code, failure.scope, failure.message, failure);
  return new WorkloadError(failure.problems, failure.cause && { cause: fromFailure(failure.cause) });
}
