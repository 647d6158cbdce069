import { type ErrorScope, invalidArgument } from './errors.js';

/** Calls off our own waits. An `AbortController` does the same, and a few of those were a sixth of connecting. */
export class Stop {
  aborted = false;
  readonly reason = undefined;
  readonly watchers = new Set<() => void>();

  abort(): void {
    if (this.aborted) return;
    this.aborted = true;
    notify(this.watchers);
  }

  /** For a user's callback. */
  toAbortSignal(): AbortSignal {
    const controller = new AbortController();
    if (this.aborted) controller.abort();
    else this.watchers.add(() => controller.abort());
    return controller.signal;
  }
}

export type Signal = AbortSignal | Stop;

const watchers = new WeakMap<AbortSignal, Set<() => void>>();

function notify(all: Iterable<() => void>): void {
  for (const watcher of [...all]) watcher();
}

function notifyWatchers(event: Event): void {
  notify(watchers.get(event.target as AbortSignal) ?? []);
}

/** Before any work starts. `null` is no signal, as it is to `fetch`. */
export function checkSignal(signal: Signal | undefined, scope: ErrorScope): void {
  if (signal && !(signal instanceof Stop) && typeof signal.addEventListener !== 'function')
    throw invalidArgument('signal must be an AbortSignal', scope);
}

/** Calls `watcher` on abort, and returns what undoes that. Any number of watchers cost the signal one listener. */
export function onAbort(signal: Signal | undefined, watcher: () => void): () => void {
  if (signal instanceof Stop) {
    signal.watchers.add(watcher);
    return () => void signal.watchers.delete(watcher);
  }
  if (typeof signal?.addEventListener !== 'function') return () => {};
  const all = watchers.get(signal) ?? new Set();
  if (all.size === 0) {
    watchers.set(signal, all);
    signal.addEventListener('abort', notifyWatchers);
  }
  all.add(watcher);
  return () => {
    if (all.delete(watcher) && all.size === 0) signal.removeEventListener('abort', notifyWatchers);
  };
}
