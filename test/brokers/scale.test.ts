import { mkdtempSync, readFileSync, rmSync, symlinkSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { delimiter, dirname, join, resolve } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { parse, stringify } from 'yaml';
import { start } from '../../scripts/brokers/kubernetes.js';
import { parseWorkloads } from '../../src/workload/index.js';
import { activemq, artemis, rabbitmq } from '../support/brokers.js';
import { scratchFile, scratchFolder, startProgram } from '../support/program.js';
import { merge, outputsOf, sharded } from '../workload/scale/shards.js';
import { expectWhole } from '../workload/scenarios.js';

test.for(
  [
    [rabbitmq, '1.0'],
    [activemq, '1.0'],
    [artemis, '1.0'],
  ].map(([broker, protocol]) => ({ ...broker, protocol })),
)('two processes keep in step through $name over $protocol', async ({ available, url, protocol }, { skip }) => {
  skip(!available);
  const spec = { broker: url, protocol, publishers: { count: 2 }, messages: 500 };
  const { run } = await merge(await outputsOf(sharded(spec, 2).startAll()));
  expectWhole(run, 500);
  expect(run.clockErrorMicros).toBeGreaterThan(0);
});

describe.skipIf(!rabbitmq.available)('the Job, on a real API server', () => {
  let folder;
  let cluster;
  beforeAll(async () => {
    folder = mkdtempSync(join(tmpdir(), 'amqpwire-kubernetes-'));
    cluster = await start(folder);
    await cluster.kubectl('label', 'namespace', 'default', 'pod-security.kubernetes.io/enforce=restricted');
  }, 600_000);
  afterAll(async () => {
    await cluster?.stop();
    rmSync(folder, { recursive: true, force: true });
  });

  const apply = (file, ...flags) => cluster.kubectl('apply', '--validate=strict', '--filename', file, ...flags);
  const get = async (...what) => JSON.parse(await cluster.kubectl('get', ...what, '--output=json'));

  test.each([
    ['completionMode', 'completionMood', /unknown field "spec.completionMood"/],
    ['restartPolicy: Never', 'restartPolicy: Always', /restartPolicy/],
  ])('is refused when %s is spoiled', async (right, wrong, message) => {
    const spoiled = scratchFile('job.yaml', readFileSync('deploy/job.yaml', 'utf8').replace(right, wrong));
    await expect(apply(spoiled, '--dry-run=server')).rejects.toThrow(message);
  });

  /** What a kubelet would give the container. */
  function environmentOf({ metadata, spec }, secret) {
    const resolveValue = ({ value, valueFrom }) => {
      if (value !== undefined) return value;
      if (valueFrom.secretKeyRef) return secret[`${valueFrom.secretKeyRef.name}/${valueFrom.secretKeyRef.key}`];
      const [, kind, key] = /^metadata\.(\w+)\['(.+)'\]$/.exec(valueFrom.fieldRef.fieldPath);
      return metadata[kind][key];
    };
    return Object.fromEntries(spec.containers[0].env.map((entry) => [entry.name, resolveValue(entry)]));
  }

  test('gets its pods under the restricted policy; their commands, run here, merge into a whole run', async () => {
    await apply('deploy/job.yaml');
    const listPods = async () => (await get('pods', '--selector=job-name=amqpwire')).items;
    await expect.poll(listPods, { timeout: 60_000, interval: 500 }).toHaveLength(4);

    const workload = (await get('configmap', 'amqpwire')).data['workload.yaml'];
    expect(parseWorkloads(workload, { env: { AMQP_URL: rabbitmq.url } })).toHaveLength(1);
    const brief = { ...parse(workload), warmup: '0s', messages: 800, expect: { generatorLagBelow: 'forever' } };
    const mounted = dirname(scratchFile('workload.yaml', stringify(brief)));
    const bin = scratchFolder();
    symlinkSync(resolve('dist/cli/main.js'), join(bin, 'amqpwire'));

    const shards = (await listPods()).map((pod) => {
      const [{ command, volumeMounts }] = pod.spec.containers;
      const [program, ...args] = command.map((word) => word.replace(`${volumeMounts[0].mountPath}/`, `${mounted}/`));
      const env = { ...environmentOf(pod, { 'amqpwire/url': rabbitmq.url }), PATH: bin + delimiter + process.env.PATH };
      return startProgram(program, args, { env });
    });
    const { run } = await merge(await outputsOf(shards));
    expectWhole(run, 800);
    expect(run).toMatchObject({ runId: (await get('job', 'amqpwire')).metadata.uid, generator: { parts: 4 } });
  }, 180_000);
});
