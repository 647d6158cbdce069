export type KeyPath = readonly (string | number)[];

export interface Problem {
  path: KeyPath;
  message: string;
  /** "orders.yaml:12" or "--rate", when the value came from a file or a flag. */
  origin?: string;
}

export const formatPath = (path: KeyPath): string =>
  path.reduce<string>((text, key) => (typeof key === 'number' ? `${text}[${key}]` : text ? `${text}.${key}` : key), '');

/** An error may echo what was typed, and a URL typed in the wrong place still has its password. */
export const hidePasswords = (text: string): string => text.replace(/(:\/\/[^:/\s]*:).*@/g, '$1***@');

const formatProblem = ({ origin, path, message }: Problem) =>
  [origin, formatPath(path), message].filter(Boolean).join(': ');

/** A workload that cannot be run as it is written. */
export class WorkloadError extends Error {
  override readonly name = 'WorkloadError';
  readonly problems: readonly Problem[];

  constructor(problems: string | readonly Problem[], options?: ErrorOptions) {
    const list = typeof problems === 'string' ? [{ path: [], message: problems }] : problems;
    // A mistake at the top of a suite is found once for each variation.
    super(hidePasswords([...new Set(list.map(formatProblem))].join('\n')), options);
    this.problems = list;
  }
}
