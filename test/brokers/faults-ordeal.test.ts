// Numbered messages through a quorum queue, across cut sockets and killed brokers. `npm run faults` is the long form.
import { randomInt } from 'node:crypto';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { Accounts } from '../support/accounts.js';
import { rabbitmq, startRabbit, uniqueName } from '../support/brokers.js';
import { eventually, isLongForm, PROTOCOLS, proxied } from '../support/recovery.js';

const { messages, cuts, kills, timeout } = isLongForm
  ? { messages: 1_000_000, cuts: 100, kills: 5, timeout: 3_600_000 }
  : { messages: 11_000, cuts: 10, kills: 1, timeout: 180_000 };
const faults = cuts + kills;
const RESTART_MILLIS = 150_000;

describe.skipIf(!rabbitmq.managed)(`${messages} messages across ${cuts} cuts and ${kills} kill -9`, () => {
  let node;
  beforeAll(async () => {
    node = await startRabbit();
  });
  afterAll(() => node?.stop());

  test.each(PROTOCOLS)('over %s, nothing confirmed is lost', { timeout }, async (protocol) => {
    const recovery = { minDelay: 20, maxDelay: 500, sendTimeout: RESTART_MILLIS };
    const { connection, session, proxy, states } = await proxied(node.url, { protocol, recovery });
    const queue = uniqueName('ordeal');
    await session.declareQueue(queue, { type: 'quorum' });
    // RabbitMQ 4.2 loses a quorum queue if it is killed before it has saved its directory of them.
    await node.ctl('eval', '[dets:sync(Table) || Table <- dets:all()].');
    const accounts = new Accounts(messages);
    const consuming = await connection.openSession();
    await consuming.consume({ queue }, ({ message }) => accounts.received(message.body), { prefetch: 1000 });
    const publishers = [await session.publisher({ queue }), await session.publisher({ queue }, { atLeastOnce: true })];
    const publishUpTo = async (share) => {
      while (accounts.sent < Math.round(messages * share)) {
        const publisher = publishers[accounts.sent % 2];
        if (!accounts.send(publisher)) await publisher.ready();
      }
    };
    const breaks = () => states.filter((state) => state === 'recovering').length;

    const startedAt = Date.now();
    for (let fault = 0; fault < faults; fault++) {
      await publishUpTo((fault + 0.3) / faults);
      const before = breaks();
      const isKill = fault % (faults / kills) === Math.floor(faults / kills / 2);
      const harm = isKill ? node.restart() : proxy.cutAfter(randomInt(1, 10_000), fault % 2 ? 'toBroker' : 'toClient');
      await Promise.all([harm, publishUpTo((fault + 1) / faults)]);
      await eventually(() => expect(breaks()).toBeGreaterThan(before), RESTART_MILLIS);
    }
    await Promise.all(publishers.map((publisher) => publisher.flush()));
    await accounts.drained();
    await eventually(async () => expect(await session.checkQueue(queue)).toMatchObject({ messageCount: 0 }));
    await connection.close();

    const totals = accounts.totals();
    if (isLongForm) console.log(protocol, { ...totals, breaks: breaks(), seconds: (Date.now() - startedAt) / 1000 });
    expect(totals).toMatchObject({ sent: messages, ...Accounts.CLEAN });
    expect(totals.inDoubt).toBeGreaterThan(0);
    expect(accounts.totals((number) => number % 2 === 1)).toMatchObject({ inDoubt: 0, notSent: 0 });
  });
});
