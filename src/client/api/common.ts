import type { AmqpError } from '../../support/errors.js';

export interface CallOptions {
  signal?: AbortSignal | undefined;
}

export interface CloseOptions {
  /** Milliseconds for the whole close: running handlers, pending confirms and the broker's answer. 10 s unless told. */
  timeout?: number | undefined;
  /** Ends that wait early. The handle closes either way. */
  signal?: AbortSignal | undefined;
}

export interface Closable<Options = CloseOptions> extends AsyncDisposable {
  /** Resolves when it has closed for good: to nothing if it was asked to, else to the reason. */
  readonly closed: Promise<AmqpError | undefined>;
  /** Takes no new work, finishes what is in hand until the deadline, and closes. */
  close(options?: Options): Promise<void>;
}
