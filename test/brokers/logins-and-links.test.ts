import { describe, expect, test } from 'vitest';
import { connect } from '../../src/index.js';
import { uniqueName, useBroker } from '../support/brokers.js';
import { feature } from './feature.js';
import { eventually, fails, Rig, rabbit091, range, take, texts } from './rig.js';

const qpid = useBroker('qpid');

describe.skipIf(!qpid.managed)('Qpid Broker-J', () => {
  const rigFor = (protocol) => new Rig({ label: 'Qpid', broker: qpid, protocol });

  async function queueOn(rig, options = {}) {
    const session = await (await rig.connect({ protocol: '0-9-1' })).openSession();
    return (await session.declareQueue(uniqueName('queue'), options)).name;
  }

  describe.each(['0-9-1', '1.0'])('%s', (protocol) => {
    test('the login is SCRAM-SHA-256 unless told', async () => {
      const { sent } = await rigFor(protocol).traced();
      expect([...sent('sasl-init'), ...sent('connection.start-ok')]).toMatchObject([{ mechanism: 'SCRAM-SHA-256' }]);
    });

    test('a wrong password is a refused login', async () => {
      await fails(connect(qpid.url, { protocol, credentials: { password: 'wrong' } }), 'LOGIN_REFUSED');
    });

    test('a vhost is opened by its name', async () => {
      expect((await rigFor(protocol).connect({ vhost: 'default' })).state).toBe('open');
    });
  });

  test('a message that a queue refuses is rejected, and its link lives on', async () => {
    const rig = rigFor('1.0');
    const queue = await queueOn(rig, { arguments: { 'qpid.policy_type': 'reject', 'qpid.max_count': 1 } });
    const { session, received } = await rig.traced();
    const publisher = await session.publisher({ queue });
    await publisher.send({ body: 'fits' });
    await fails(publisher.send({ body: 'does not' }), 'REFUSED');
    expect(received('detach')).toEqual([]);
  });

  test('a stolen link ends, and the thief keeps it', async () => {
    const rig = rigFor('1.0');
    const [queue, containerId] = [await queueOn(rig), uniqueName('container')];
    const open = async () =>
      (await (await rig.connect({ containerId })).openSession()).messages({ queue }, { name: 'one' });
    const first = await open();
    await first.ready();
    const second = await open();
    expect(await first.closed).toMatchObject({ brokerCode: 'amqp:link:stolen' });
    await rig.send(queue, 'x');
    expect(texts(await take(second))).toEqual(['x']);
  });

  test('settling second, the broker answers each settlement', async () => {
    const rig = rigFor('1.0');
    const queue = await queueOn(rig);
    await rig.send(queue, ...range(40).map(String));
    const answers = [];
    await (await rig.session()).consume({ queue }, ({ answer }) => void answers.push(answer), { settleSecond: true });
    await eventually(() => answers.length).toBe(40);
    expect(await Promise.all(answers)).toEqual(Array(40).fill({ kind: 'accepted' }));
  });
});

feature('a shared prefetch holds while a second consumer starts on a full queue', [rabbit091], async (rig) => {
  const queue = await rig.queue();
  await rig.send(queue, ...range(50).map(String));
  const session = await rig.session();
  await session.qos(3);
  for (const _ of range(3)) await session.consume({ queue }, () => {}, { settle: 'manual' });
  expect((await session.checkQueue(queue)).messageCount).toBe(47);
});

feature('a shared prefetch is refused on a quorum queue, whichever comes first', [rabbit091], async (rig) => {
  const queue = await rig.queue({ type: 'quorum' });
  const [early, late] = [await rig.session(), await rig.session()];
  await early.qos(3);
  await fails(
    early.consume({ queue }, () => {}),
    'UNSUPPORTED',
  );
  await late.consume({ queue }, () => {});
  await fails(late.qos(3), 'UNSUPPORTED');
  await late.consume({ queue }, () => {});
  expect(rig.errors).toEqual([]);
});
