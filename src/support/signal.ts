import { type ErrorScope, invalidArgument } from './errors.js';

const watchers = new WeakMap<AbortSignal, Set<() => void>>();

function notifyWatchers(event: Event): void {
  for (const watcher of [...(watchers.get(event.target as AbortSignal) ?? [])]) watcher();
}

/** Before any work starts. `null` is no signal, as it is to `fetch`. */
export function checkSignal(signal: AbortSignal | undefined, scope: ErrorScope): void {
  if (signal && typeof signal.addEventListener !== 'function')
    throw invalidArgument('signal must be an AbortSignal', scope);
}

/** Calls `watcher` on abort, and returns what undoes that. Any number of watchers cost the signal one listener. */
export function onAbort(signal: AbortSignal | undefined, watcher: () => void): () => void {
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
