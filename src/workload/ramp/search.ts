export interface Range {
  from: number;
  /** Nothing above it is tried. */
  to: number;
  /** Nothing below it is tried. */
  floor: number;
  /** The search ends when a rate that failed is within this share of one that held. */
  precision: number;
}

const UP = 2;
const DOWN = 4;

const tidy = (rate: number) => Number(rate.toPrecision(3));

/** The next rate to try, given the highest that held and the lowest that failed. None, when the search is over. */
function nextRate({ from, to, floor, precision }: Range, held?: number, failed?: number): number | undefined {
  if (held === undefined) {
    if (failed === undefined) return from;
    return failed > floor ? Math.max(floor, tidy(failed / DOWN)) : undefined;
  }
  if (failed === undefined) return held < to ? Math.min(to, tidy(held * UP)) : undefined;
  // The precision is a ratio, so it is the ratio that is halved.
  const middle = tidy(Math.sqrt(held * failed));
  return failed > held * (1 + precision) && middle > held && middle < failed ? middle : undefined;
}

export interface Trial {
  held: boolean;
  /** A failure that no hiccup can explain. */
  conclusive: boolean;
}

/**
 * Steps up until a rate fails, then bisects. One hiccup would send a bisection astray for good, so a rate that fails
 * narrowly is decided by the best of three. A trial that gives nothing ends the search.
 */
export async function search<Outcome extends Trial>(
  range: Range,
  attempt: (rate: number) => Promise<Outcome | undefined>,
): Promise<{ held?: Outcome; failed?: Outcome }> {
  const best: { held?: Outcome; failed?: Outcome } = {};
  const rates: { held?: number; failed?: number } = {};
  for (let rate = nextRate(range); rate !== undefined; rate = nextRate(range, rates.held, rates.failed)) {
    let trial = await attempt(rate);
    if (trial && !trial.held && !trial.conclusive) {
      trial = await attempt(rate);
      if (trial?.held) trial = await attempt(rate);
    }
    if (trial === undefined) return best;
    const side = trial.held ? 'held' : 'failed';
    best[side] = trial;
    rates[side] = rate;
  }
  return best;
}
