import { execFileSync } from 'node:child_process';
import { join, resolve } from 'node:path';
import { expect, test } from 'vitest';
import { cached, run } from '../../scripts/brokers/system.js';
import { rabbitmq } from '../support/brokers.js';
import { launch, Site, scratchFolder } from '../support/site.js';

const example = (name) => resolve('examples/storm-spout', name);

test.runIf(rabbitmq.available)('the spout feeds a local Storm cluster', { timeout: 600_000 }, async () => {
  const copyJars = ['--batch-mode', '--quiet', '--file', example('pom.xml'), 'dependency:copy-dependencies'];
  const jars = await cached('storm-2.8.0', (folder) =>
    run('mvn', [...copyJars, '-DincludeScope=runtime', `-DoutputDirectory=${folder}`], {
      missing: 'Install Maven and a JDK (17 or later).',
    }),
  );
  const folder = scratchFolder();
  await run('javac', ['-proc:none', '--class-path', join(jars, '*'), '-d', folder, example('Topology.java')]);

  const site = new Site(rabbitmq.url, '0-9-1');
  const queue = await site.queue(['1', '"poison"', 'not JSON', '{"a":2}']);
  await (await site.open()).session.declareQueue(`${queue}.parked`);
  const jvm = ['-Xmx384m', '-XX:+UseSerialGC', '-XX:TieredStopAtLevel=1', `-Djava.io.tmpdir=${folder}`];
  const args = [...jvm, '--class-path', `${join(jars, '*')}:${folder}`, 'Topology', example('spout.js')];
  const storm = launch('java', args, { env: { AMQP_URL: site.url, QUEUE: queue }, input: null, cwd: folder });
  const died = storm.ended.then(({ stderr, lines }) =>
    expect.fail(`Storm ended: ${lines.slice(-20).join('\n')}${stderr}`),
  );
  const parked = await Promise.race([site.take(`${queue}.parked`, 2), died]);
  const sockets = execFileSync('ss', ['--listening', '--tcp', '--udp', '--numeric', '--processes'], {
    encoding: 'utf8',
  });
  storm.child.kill('SIGKILL');

  const listening = sockets.split('\n').filter((line) => line.includes(`pid=${storm.child.pid},`));
  expect(listening).toEqual([expect.stringMatching(/127\.0\.0\.1]?:\d/)]);

  expect(parked.map(({ message }) => [String(message.body), message.headers['parked-attempts']])).toEqual([
    ['not JSON', 1],
    ['"poison"', 3],
  ]);
  const tuples = storm.lines().flatMap((line) => /^tuple (.*)/.exec(line)?.[1] ?? []);
  expect(tuples.sort()).toEqual(['1', 'poison', 'poison', 'poison', '{"a":2}']);
  // The parked copy can be seen a moment before its original is accepted.
  expect((await site.left(queue)).filter((body) => body !== '"poison"')).toEqual([]);
});
