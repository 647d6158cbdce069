import { setFlagsFromString } from 'node:v8';
import { beforeEach, expect, test, vi } from 'vitest';
import { resolveSuite } from '../../src/workload/spec/resolve.js';

vi.mock('node:v8', () => ({ setFlagsFromString: vi.fn() }));

const broker = 'amqp://127.0.0.1';
const factors = () => setFlagsFromString.mock.calls.map(([flag]) => Number(flag.split('=')[1]));

async function start(spec, v8 = '11.3.244') {
  vi.spyOn(process, 'versions', 'get').mockReturnValue({ ...process.versions, v8 });
  const young = await import('../../src/cli/young-generation.js');
  young.holdYoungGeneration();
  young.growYoungGenerationFor(resolveSuite(spec));
  return young;
}

beforeEach(() => {
  vi.resetModules().clearAllMocks();
  return () => vi.restoreAllMocks();
});

test('a flat-out run keeps it small until the generator is busy', async () => {
  const young = await start({ broker });
  young.growYoungGenerationIfBusy({ busy: 0.3 });
  expect(factors()).toEqual([1]);
  for (const busy of [0.9, 0.9, 0.3]) young.growYoungGenerationIfBusy({ busy });
  expect(factors()).toEqual([1, 16]);
});

test.each([
  ['a rate', { broker, publishers: { rate: 100 } }],
  ['a rate in one variation', { broker, workloads: [{ name: 'a' }, { name: 'b', publishers: { rate: 100 } }] }],
  ['only consumers', { broker, publishers: { count: 0 }, topology: { queue: 'jobs' } }],
  ['the embedded broker', {}],
])('a run with %s lets it grow from the start', async (_, spec) => {
  await start(spec);
  expect(factors()).toEqual([1, 16]);
});

test('a newer V8 is left alone', async () => {
  await start({ broker }, '13.6.233');
  expect(factors()).toEqual([]);
});
