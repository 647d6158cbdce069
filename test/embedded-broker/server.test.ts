import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { describe, expect, onTestFinished, test } from 'vitest';
import { startBroker, startBrokerThread } from '../../src/broker/index.js';
import { connect } from '../../src/index.js';
import { bodies, client, PROTOCOLS } from './support.js';

async function expectWorking(url) {
  const [publishing, consuming] = [await client(url, '0-9-1'), await client(url, '1.0')];
  const name = await publishing.queue();
  await publishing.send(name, 'hello');
  expect(bodies(await consuming.takeAll(name))).toEqual(['hello']);
  return [publishing.connection, consuming.connection];
}

describe.each([startBroker, startBrokerThread].map((start) => [start.name, start]))('%s', (_name, start) => {
  test('serves both protocols on one port, tells clients when it closes, and frees the port', async () => {
    const broker = await start();
    onTestFinished(broker.close);
    expect(broker.url).toMatch(/^amqp:\/\/127\.0\.0\.1:\d+$/);
    const connections = await expectWorking(broker.url);
    expect(connections.map((each) => each.broker.kind)).toEqual(['amqpwire', 'amqpwire']);
    const port = Number(new URL(broker.url).port);
    await expect(start({ port })).rejects.toThrow(/cannot listen on port \d+: .*EADDRINUSE/);
    await broker[Symbol.asyncDispose]();
    const errors = await Promise.all(connections.map(({ closed }) => closed));
    expect(errors.map(({ brokerCode }) => brokerCode)).toEqual([320, 'amqp:connection:forced']);
    await (await start({ port })).close();
  });

  test('refuses bad options by name', async () => {
    await expect(start({ host: '0.0.0.0' })).rejects.toThrow('"host" is not known');
    await expect(start({ port: 65_536 })).rejects.toThrow('port must be');
    await expect(start({ memoryLimit: 1 })).rejects.toThrow('memoryLimit must be');
  });
});

test.each(PROTOCOLS)('over %s any login is taken, but only in a virtual host that is there', async (protocol) => {
  const broker = await startBroker({ vhosts: ['a/b'] });
  onTestFinished(broker.close);
  for (const path of ['', '/a%2Fb'])
    await (await connect(broker.url.replace('//', '//any:thing@') + path, { protocol })).close();
  await expect(connect(`${broker.url}/other`, { protocol })).rejects.toThrow("vhost 'other' not found");
});

describe('amqpwire broker', () => {
  const run = (...flags) => {
    const child = spawn(process.execPath, ['dist/cli/main.js', 'broker', ...flags]);
    onTestFinished(() => void child.kill('SIGKILL'));
    return child;
  };

  test('prints its URL, and serves until it is interrupted', async () => {
    const child = run('--port', '0', '--memory-limit', '1MiB');
    await expectWorking(String(await once(child.stdout, 'data')).trim());
    child.kill('SIGINT');
    expect(await once(child, 'exit')).toEqual([0, null]);
  });

  test('loads definitions', async () => {
    const child = run('--port', '0', '--definitions', 'test/embedded-broker/definitions.json');
    const url = String(await once(child.stdout, 'data')).trim();
    const { count } = await client(`${url.replace('//', '//app:secret@')}/shop`, '0-9-1');
    expect(await count('orders.created')).toBe(0);
  });

  test.each(['--port', '--memory-limit'])('names a bad %s', async (flag) => {
    const child = run(flag, 'lots');
    const [[text], [code]] = await Promise.all([once(child.stderr, 'data'), once(child, 'exit')]);
    expect([String(text), code]).toEqual([expect.stringContaining(`${flag} must be`), 3]);
  });
});
