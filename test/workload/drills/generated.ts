// Drills with random faults at random times. The relay's own record says what the verdict, the failed share and the
// downtime must be. AMQPWIRE_DRILLS sets how many are run, and AMQPWIRE_SEED which.
import { monitorEventLoopDelay } from 'node:perf_hooks';
import { setTimeout as sleep } from 'node:timers/promises';
import fc from 'fast-check';
import { expect, onTestFinished, test, vi } from 'vitest';
import { covered, gapsOf, MODES, startDrill } from './drill.js';
import { startRelay } from './relay.js';

const RATE = 100;
const RUN_MS = 6000;
const INTERVAL_MS = 250;
const DUE = (RATE * RUN_MS) / 1000;
const AT_ONCE = 3;

const between = (min, max) => fc.noBias(fc.integer({ min, max }));
const oneOf = (...values) => fc.noBias(fc.constantFrom(...values));

const fault = fc.record({
  kind: oneOf('stall', 'cut', 'swallow'),
  roles: oneOf(['publisher'], ['consumer'], ['publisher', 'consumer']),
  atMs: between(200, 2500),
  forMs: between(500, 1800),
});

const scenario = fc.record({
  protocol: oneOf('0-9-1', '1.0'),
  faults: fc.noBias(fc.array(fault, { maxLength: 3, size: 'max' })),
  /** The last fault never ends. */
  forGood: oneOf(false, false, false, true),
  maxInFlight: oneOf(10, 1000),
  errorRateBelow: oneOf(undefined, 0.1, 0.9),
  downtimeBelowMs: oneOf(undefined, 1000, 3000),
});

/** The spans of at least `shortest` in which none of the times falls. */
const silences = (times, from, to, shortest) =>
  [from, ...times].map((time, index) => [time, times[index] ?? to]).filter(([start, end]) => end - start >= shortest);

async function drill(brokerUrl, mode, plan) {
  const { protocol, faults, forGood, maxInFlight, errorRateBelow, downtimeBelowMs } = plan;
  const relay = await startRelay(brokerUrl);
  onTestFinished(relay.close);
  const { confirmTimes, deliveryTimes, delivered } = relay.record;
  const running = startDrill(
    {
      broker: relay.url,
      protocol,
      publishers: { count: 2, rate: RATE, messageSize: 64, maxInFlight },
      consumers: { count: 2, prefetch: 20 },
      runFor: `${RUN_MS}ms`,
      drainFor: '3s',
      interval: `${INTERVAL_MS}ms`,
      expect: { errorRateBelow, downtimeBelow: downtimeBelowMs && `${downtimeBelowMs}ms` },
    },
    mode,
  );
  await vi.waitUntil(() => deliveryTimes.length > 0, { timeout: 60_000, interval: 10 });
  const delays = monitorEventLoopDelay();
  delays.enable();
  const faultSpans = await Promise.all(
    faults.map(async ({ kind, roles, atMs, forMs }, index) => {
      await sleep(atMs);
      const [from, end] = [Date.now(), relay.begin(kind, roles)];
      if (forGood && index === faults.length - 1) return [from, Number.POSITIVE_INFINITY];
      await sleep(forMs);
      end();
      return [from, Date.now()];
    }),
  );
  const { run, code, text } = await running.ended.finally(() => delays.disable());
  const context = `${mode} ${JSON.stringify(plan)}\n${text}`;

  // A message failed if it never crossed the relay to a consumer. A cut can take a few that had crossed.
  const failed = DUE - delivered.size;
  const endless = forGood && faults.length > 0;
  expect(run.service.due, context).toBe(DUE);
  expect(run.service.failed - failed, context).toBeGreaterThanOrEqual(0);
  expect(run.service.failed - failed, context).toBeLessThanOrEqual(endless ? 40 : 0);

  // On a busy machine the relay also sees silences that no fault caused. The generator may count those or not.
  const start = Date.parse(run.startedAt);
  const end = start + RUN_MS;
  const quiet = (shortest) => [confirmTimes, deliveryTimes].flatMap((times) => silences(times, start, end, shortest));
  const caused = quiet(2 * INTERVAL_MS).filter(([from, to]) => covered(faultSpans, from, to) > 0);
  const [least, most] = [covered(caused, start, end), covered(quiet(INTERVAL_MS / 2), start, end)];
  const downtime = covered(gapsOf(run), start, end);
  // The relay times its write, and the generator its read. So each edge of a gap can differ by as much as either
  // process was kept waiting, which on an idle machine is a few milliseconds.
  const waitedMs = Math.max(delays.max / 1e6, run.latencyMicros.ownLag.max / 1000);
  const margin = INTERVAL_MS + 2 * waitedMs * run.service.gaps.length;
  expect(downtime, context).toBeGreaterThanOrEqual(least - margin);
  expect(downtime, context).toBeLessThanOrEqual(most + margin);

  const tooManyFailed = errorRateBelow === undefined ? failed / DUE > 0.01 : failed / DUE >= errorRateBelow;
  const verdicts = [least - margin, most + margin].map((ms) =>
    endless || tooManyFailed || ms >= (downtimeBelowMs ?? Number.POSITIVE_INFINITY) ? 'failed' : 'passed',
  );
  expect(verdicts, context).toContain(run.verdict);
  expect(code, context).toBe(run.verdict === 'passed' ? 0 : 1);
  return {
    verdict: run.verdict,
    waitedMs,
    extra: run.service.failed - failed,
    error: downtime - covered(quiet(INTERVAL_MS), start, end),
  };
}

export function generatedDrills(urlOf, count: number, seed: number) {
  const { AMQPWIRE_DRILLS = count, AMQPWIRE_SEED = seed } = process.env;
  const plans = fc.sample(scenario, { numRuns: Number(AMQPWIRE_DRILLS), seed: Number(AMQPWIRE_SEED) });
  const rounds = Array.from({ length: Math.ceil(plans.length / AT_ONCE) }, (_, round) => round + 1);
  test.each(rounds)("generated drills agree with the relay's record, round %d", { timeout: 120_000 }, async (round) => {
    const some = plans.slice((round - 1) * AT_ONCE, round * AT_ONCE);
    const drills = some.map((plan, index) => drill(urlOf(), MODES[index], plan));
    await Promise.allSettled(drills);
    const outcomes = await Promise.all(drills);
    if (process.env.AMQPWIRE_DRILLS) for (const outcome of outcomes) console.log(JSON.stringify(outcome));
  });
}
