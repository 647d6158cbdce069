import type { Workload } from '../spec/schema.js';
import { Flags } from './flags.js';
import { translate } from './translate.js';

/** The workload that a PerfTest command line describes. */
export const fromPerfTest = (args: readonly string[]): Workload => translate(new Flags(args));
