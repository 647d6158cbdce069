import type { Workload } from '../spec/schema.js';
import { type Environment, Flags } from './flags.js';
import { translate } from './translate.js';

/** The workload that a PerfTest command line describes, with the variables in `environment`, if it is given. */
export const fromPerfTest = (args: readonly string[], environment?: Environment): Workload =>
  translate(new Flags(args, environment));
