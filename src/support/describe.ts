/** Names a value's kind for an error message. Text and bytes are never shown, as they may be secret. */
export function describe(value: unknown): string {
  if (typeof value === 'number' || typeof value === 'bigint' || value === null || value === undefined) {
    return String(value);
  }
  return typeof value === 'object' ? `an instance of ${value.constructor?.name ?? 'Object'}` : `a ${typeof value}`;
}
