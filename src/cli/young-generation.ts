/**
 * Sizes V8's young generation for a run. At its smallest it takes 30 MiB less than at its largest, but it is collected
 * sixteen times as often, and each collection is a pause of about 0.2 ms. That matters to a run with a schedule to keep
 * and to a busy generator. It does not to a run that goes flat out and mostly waits for the broker.
 *
 * The setting is the whole process's, so it is the command's to make, and never the library's.
 */
import { setFlagsFromString } from 'node:v8';
import type { Interval } from '../workload/result/schema.js';
import type { Workload } from '../workload/spec/schema.js';

const BUSY = 2 / 3;
/** From the smallest size to the largest in one step. */
const AT_ONCE = 16;
/** Node 22's. V8 complains on standard error of a flag that it does not know. */
const NEWEST_KNOWN_V8 = 12;

let isHeld = false;

/** The flags for the size itself are read only as the process starts. */
function hold(held: boolean): void {
  if (held === isHeld || Number.parseInt(process.versions.v8, 10) > NEWEST_KNOWN_V8) return;
  isHeld = held;
  setFlagsFromString(`--semi-space-growth-factor=${held ? 1 : AT_ONCE}`);
}

const waitsForBroker = ({ broker, publishers }: Workload): boolean =>
  broker !== undefined && publishers.count > 0 && publishers.rate === 'unlimited';

/** Comes before the workloads are read, since that alone would make it grow, and it does not shrink under load. */
export const holdYoungGeneration = (): void => hold(true);

export function growYoungGenerationFor(workloads: readonly Workload[]): void {
  if (!workloads.every(waitsForBroker)) hold(false);
}

export function growYoungGenerationIfBusy({ busy }: Interval): void {
  if (busy > BUSY) hold(false);
}
