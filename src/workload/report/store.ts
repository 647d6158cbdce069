import { access, constants, mkdir, readdir, readFile, stat, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { FORMAT, type Result, resultSchema } from '../result/schema.js';
import { formatPath, WorkloadError } from '../spec/error.js';
import { workloadSchema } from '../spec/schema.js';

const MAX_FILE_SIZE = 256 * 1024 ** 2;
const KEPT_NAME = /^\d{8}T\d{6}Z-.*\.json$/;

const refusal = (what: string, cause: unknown) => new WorkloadError(`${what}: ${(cause as Error).message}`, { cause });

/** Makes the directory, or says why no result could be kept in it. */
export async function prepareDirectory(directory: string): Promise<void> {
  try {
    await mkdir(directory, { recursive: true });
    await access(directory, constants.W_OK);
  } catch (cause) {
    throw refusal(`cannot keep results in ${directory}`, cause);
  }
}

/** Writes a result to a new file, named for its start so that names sort by time, and resolves to the path. */
export async function saveResult(result: Result, directory: string): Promise<string> {
  await prepareDirectory(directory);
  const { startedAt, workload } = result.runs[0] as Result['runs'][number];
  const name = workload.name.replace(/[^\p{L}\p{N}]+/gu, '-').slice(0, 40);
  const stem = join(directory, `${startedAt.replace(/[-:]|\.\d+/g, '')}-${name}`);
  for (let attempt = 1; ; attempt++) {
    const file = attempt === 1 ? `${stem}.json` : `${stem}_${attempt}.json`;
    try {
      await writeFile(file, `${JSON.stringify(result)}\n`, { flag: 'wx' });
      return file;
    } catch (cause) {
      if ((cause as NodeJS.ErrnoException).code !== 'EEXIST') throw refusal(`cannot write ${file}`, cause);
    }
  }
}

/** Reads the text of a result file. `file` names it in errors. */
export function parseResult(text: string, file = 'the text'): Result {
  let data: { format?: unknown } | null;
  try {
    data = JSON.parse(text);
  } catch {
    // The parser's message quotes the text, which may be a workload file with a password in it.
    throw new WorkloadError(`${file} is not a result: it is not JSON, or it is cut short`);
  }
  if (typeof data?.format === 'number' && data.format > FORMAT) {
    throw new WorkloadError(`${file} has format ${data.format}, which needs a later release of amqpwire`);
  }
  const { data: result, error } = resultSchema.safeParse(data);
  if (error) {
    const [issue] = error.issues.map(({ path, message }) => [formatPath(path as string[]), message]);
    throw new WorkloadError([`${file} is not a result`, ...(issue ?? [])].filter(Boolean).join(': '));
  }
  // A setting that is newer than the file gets its default.
  for (const run of result.runs) Object.assign(run.workload, workloadSchema.parse(run.workload));
  return result;
}

async function newestIn(directory: string): Promise<string> {
  const names = (await readdir(directory)).filter((name) => KEPT_NAME.test(name));
  const newest = names.sort().at(-1);
  if (newest === undefined) throw new Error('it holds no result that --out wrote');
  return join(directory, newest);
}

/** Reads a result file, or the newest one that `saveResult` put in a directory. */
export async function loadResult(path: string): Promise<Result> {
  let file = path;
  let text: string;
  try {
    if ((await stat(path)).isDirectory()) file = await newestIn(path);
    if ((await stat(file)).size > MAX_FILE_SIZE) throw new Error('it is larger than 256 MiB');
    text = new TextDecoder('utf-8', { fatal: true }).decode(await readFile(file));
  } catch (cause) {
    throw refusal(`cannot read ${file}`, cause instanceof TypeError ? new Error('save it as UTF-8') : cause);
  }
  return parseResult(text, file);
}
