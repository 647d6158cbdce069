// RabbitMQ's HTTP API. Every request is a GET, so nothing here can change a broker.
import { unescape as unescapeUrl } from 'node:querystring';
import { z } from 'zod';
import { apiRoot } from './url.js';

/** The API gave no answer that can be used. The message never holds the password. */
export class ManagementError extends Error {
  override readonly name = 'ManagementError';
  /** The API refused the user, and will again. */
  readonly refused: boolean;

  constructor(message: string, refused = false) {
    super(message);
    this.refused = refused;
  }
}

/** RabbitMQ writes a figure that it lacks as null, an empty string or a word, or leaves it out. */
export const lenient = <Schema extends z.ZodType>(schema: Schema) => schema.optional().catch(undefined);

export interface Request<Answer> {
  /** Below /api/. */
  path: string;
  schema: z.ZodType<Answer>;
  /** A status other than 200 that also carries an answer. */
  alsoStatus?: number;
}

/** One or several nodes' API. After a node has failed to answer, the next is asked. */
export class ManagementApi {
  readonly #urls: readonly string[];
  readonly #timeoutMs: number;
  #current = 0;

  constructor(urls: string | readonly string[], timeoutMs: number) {
    this.#urls = [urls].flat();
    this.#timeoutMs = timeoutMs;
  }

  async get<Answer>({ path, schema, alsoStatus }: Request<Answer>, signal?: AbortSignal): Promise<Answer> {
    const asked = this.#current;
    const url = this.#urls[asked] as string;
    const { username, password, host } = new URL(url);
    const login = Buffer.from(`${unescapeUrl(username)}:${unescapeUrl(password)}`).toString('base64');
    const what = `/api/${path.split('?')[0]}`;
    const timeout = AbortSignal.timeout(this.#timeoutMs);
    try {
      const response = await fetch(`${apiRoot(url)}${path}`, {
        headers: username ? { authorization: `Basic ${login}` } : {},
        // The password is for this host alone.
        redirect: 'manual',
        signal: signal ? AbortSignal.any([signal, timeout]) : timeout,
      });
      const { status } = response;
      const text = await response.text();
      if (status === 401 || status === 403) {
        const why = username ? 'check the password, and give the user the monitoring tag' : 'the URL names no user';
        throw new ManagementError(`${host} refused access to ${what}: ${why}`, true);
      }
      if (status !== 200 && status !== alsoStatus) throw new ManagementError(`${host} answered ${what} with ${status}`);
      return schema.parse(JSON.parse(text));
    } catch (error) {
      if (error instanceof ManagementError && error.refused) throw error;
      if (signal?.reason?.name !== 'AbortError') this.#current = (asked + 1) % this.#urls.length;
      if (error instanceof ManagementError) throw error;
      if (error instanceof SyntaxError || error instanceof z.ZodError)
        throw new ManagementError(`${host} did not answer ${what} as RabbitMQ's management API does`);
      if (timeout.aborted || signal?.aborted) throw new ManagementError(`${host} did not answer in time`);
      const { code, message } = ((error as Error).cause ?? error) as NodeJS.ErrnoException;
      throw new ManagementError(`${host} could not be reached: ${code ?? message}`);
    }
  }
}
