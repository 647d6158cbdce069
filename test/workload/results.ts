import { readFileSync } from 'node:fs';
import { parseResult } from '../../src/workload/index.js';

export const fixturePath = (name) => `test/fixtures/format-1/${name}`;

const load = (name) => parseResult(readFileSync(fixturePath(name), 'utf8'));

/** Two real runs on RabbitMQ at 200 a second: `classic`, and `quorum`, whose connections were cut at 2 s. */
export const suite = () => load('result.json');

/** A real ramp: 200 a second held, and 400 did not. */
export const ramp = () => load('ramp.json');

export function single(name = 'quorum') {
  const result = suite();
  return { ...result, runs: result.runs.filter((run) => run.name === name) };
}

export const HOSTILE = '=1+1</script><img src=x onerror="window.ran=1">|[a](b) *c* @d\n# e\x1b[2J,"f"';

/** A suite with `HOSTILE` wherever a user or a broker chooses the words. */
export function hostile() {
  const result = suite();
  const run = result.runs[1];
  run.name = run.workload.name = run.broker.product = run.workload.topology.queue = HOSTILE;
  run.evidence[0].text = run.outages[0].client = result.tool.version = HOSTILE;
  run.workload.publishers.headers = { [HOSTILE]: HOSTILE };
  return result;
}
