/** How far another clock is ahead of ours, and the most by which that can be wrong. In microseconds. */
export interface Offset {
  micros: number;
  error: number;
}

/**
 * The other clock was read at some moment between our asking and our hearing. Taking the midpoint is wrong by at most
 * half the round trip, however unevenly the two ways share it.
 */
export const offsetFrom = (asked: number, theirs: number, heard: number): Offset => ({
  micros: Math.round(theirs - (asked + heard) / 2),
  error: Math.ceil((heard - asked) / 2) + 1,
});

export const tighter = (one: Offset | undefined, other: Offset): Offset =>
  one !== undefined && one.error <= other.error ? one : other;

/** The error of a run that applied `before`. Clocks drift steadily, so the worst of it is at one end or the other. */
export const errorOver = (before: Offset, after: Offset): number =>
  Math.max(before.error, Math.abs(after.micros - before.micros) + after.error);
