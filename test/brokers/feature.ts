import { test } from 'vitest';
import { Rig, type Setup } from './rig.js';

/**
 * One test for each setup, named "SETUP: TITLE". A row of the table in docs/brokers.md is such a title.
 * `needsControl` is for tests that rely on how we configure the broker, and so cannot use one that was given by URL.
 */
export function feature(title: string, setups: Setup[], body: (rig: Rig) => Promise<void>, needsControl = false) {
  for (const setup of setups) {
    const canRun = needsControl ? setup.broker.managed : setup.broker.available;
    // Some of these start a broker of their own.
    const options = needsControl ? { timeout: 180_000 } : {};
    test.skipIf(!canRun)(`${setup.label}: ${title}`, options, () => body(new Rig(setup)));
  }
}
