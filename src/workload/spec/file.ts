import { readFile, stat } from 'node:fs/promises';
import { dirname, resolve } from 'node:path';
import {
  type Document,
  isMap,
  isNode,
  isPair,
  isScalar,
  isSeq,
  LineCounter,
  parseDocument,
  stringify,
  visit,
} from 'yaml';
import { type KeyPath, type Problem, WorkloadError } from './error.js';
import { resolveSuite, valueAt, withoutPasswords } from './resolve.js';
import type { SuiteSpec, Workload, WorkloadSpec } from './schema.js';
import { hideVariables, showVariables, substitute } from './variables.js';

export const MAX_FILE_SIZE = 1024 ** 2;
const FILES = ['body.file', 'publishers.replay'];
const FREE_FORM = new Set<unknown>(['arguments', 'bindingArguments', 'exchangeArguments', 'headers', 'filter']);

/** Where the deepest key of `path` that is in the file begins. */
function offsetOf(document: Document, path: KeyPath): number {
  let node: unknown = document.contents;
  let offset = document.contents?.range?.[0] ?? 0;
  for (const step of path) {
    const pair = isMap(node) ? node.items.find(({ key }) => isScalar(key) && String(key.value) === step) : undefined;
    const marker = isSeq(node) ? node.items[Number(step)] : pair?.key;
    if (!isNode(marker)) break;
    offset = marker.range?.[0] ?? offset;
    node = pair ? pair.value : marker;
  }
  return offset;
}

export interface ParseOptions {
  /** The file's name, for messages and for finding a body file. */
  file?: string;
  overrides?: WorkloadSpec;
  env?: NodeJS.ProcessEnv;
}

/** Reads the text of a YAML or JSON workload file. */
export function parseWorkloads(
  source: string,
  { file = 'workload', overrides = {}, env = process.env }: ParseOptions = {},
): Workload[] {
  const lineCounter = new LineCounter();
  const text = hideVariables(source.replace(/\r\n?/g, '\n'));
  // Pretty errors quote the line, which may hold a password.
  const document = parseDocument(text, { lineCounter, prettyErrors: false, merge: true });
  const at = (offset: number) => `${file}:${lineCounter.linePos(offset).line}`;
  const [syntax] = document.errors;
  if (syntax?.code === 'MULTIPLE_DOCS')
    throw new WorkloadError(`${at(syntax.pos[0])}: a file holds one document: list variations under workloads`);
  if (syntax) {
    const invisible = text.indexOf('\u00a0');
    const hint =
      invisible < 0 ? '' : `\n${at(invisible)}: this line has a no-break space, which YAML does not take for a space`;
    throw new WorkloadError(`${at(syntax.pos[0])}: ${syntax.message}${hint}`);
  }
  if (document.contents === null) throw new WorkloadError(`${file} is empty`);

  const problems: Problem[] = [];
  visit(document, {
    Scalar(role, node, ancestors) {
      const keys = ancestors.filter(isPair).map(({ key }) => String(key));
      if (typeof node.value === 'string') {
        // A flag stands in for a value, so that value's variables need not be set.
        const overridden = valueAt(overrides, keys[0] === 'workloads' ? keys.slice(1) : keys) !== undefined;
        const value = substitute(showVariables(node.value), env, (message) => {
          if (!overridden) problems.push({ origin: at(node.range?.[0] ?? 0), path: keys, message });
        });
        node.value = role !== 'key' && FILES.includes(keys.slice(-2).join('.')) ? resolve(dirname(file), value) : value;
      } else if (typeof node.value === 'number' && !keys.some((key) => FREE_FORM.has(key))) {
        // A routing key written 1.10 is not 1.1.
        if (String(node.value) !== node.source) node.value = node.source;
      }
    },
  });
  if (problems.length > 0) throw new WorkloadError(problems);

  try {
    return resolveSuite(document.toJS() as SuiteSpec, overrides);
  } catch (error) {
    // The parser reports a dangling or explosive alias only now.
    if (error instanceof ReferenceError) throw new WorkloadError(`${file}: ${error.message}`);
    if (!(error instanceof WorkloadError)) throw error;
    const inFile = ({ path }: Problem) => path.length === 0 || valueAt(overrides, path) === undefined;
    throw new WorkloadError(
      error.problems.map((problem) =>
        inFile(problem) ? { ...problem, origin: at(offsetOf(document, problem.path)) } : problem,
      ),
    );
  }
}

/** Reads a workload file. Keys in `overrides` win over the file's. */
export async function loadWorkloads(file: string, overrides?: WorkloadSpec): Promise<Workload[]> {
  let source: string;
  try {
    if ((await stat(file)).size > MAX_FILE_SIZE) throw new Error('it is larger than 1 MiB');
    source = new TextDecoder('utf-8', { fatal: true }).decode(await readFile(file));
  } catch (cause) {
    const why = cause instanceof TypeError ? 'save it as UTF-8' : (cause as Error).message;
    throw new WorkloadError(`cannot read ${file}: ${why}`, { cause });
  }
  return parseWorkloads(source, { file, overrides });
}

/** A replacer for writing a file, so that no text in it is read back as a variable. */
export const literal = (_key: unknown, value: unknown): unknown =>
  typeof value === 'string' ? value.replaceAll('${', () => '$${') : value;

/** Resolved workloads as a file that gives the same run, but for the passwords. */
export function formatWorkloads(workloads: readonly Workload[], format: 'yaml' | 'json' = 'yaml'): string {
  const shown = workloads.map(withoutPasswords);
  const file = shown.length === 1 ? shown[0] : { workloads: shown };
  return format === 'json'
    ? `${JSON.stringify(file, literal, 2)}\n`
    : stringify(file, literal, { aliasDuplicateObjects: false });
}
