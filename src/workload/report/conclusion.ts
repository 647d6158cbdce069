import type { Result } from '../result/schema.js';
import { formatComparison } from '../result/text.js';

/** What is left to say on a terminal once every run has had its own summary. */
export function formatConclusion(result: Result): string {
  return result.runs.length > 1 ? formatComparison(result) : '';
}
