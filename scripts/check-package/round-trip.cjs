const assert = require('node:assert');

/** Uses the client as a service would, over both protocols, and throws if anything differs. */
module.exports = async function roundTrip({ AmqpError, connect, json }, url) {
  for (const protocol of ['0-9-1', '1.0']) {
    const connection = await connect(url, { protocol });
    const session = await connection.openSession();
    const { name: queue } = await session.declareQueue('', { exclusive: true });
    await assert.rejects(session.checkQueue('missing'), (error) => error instanceof AmqpError);

    const publisher = await session.publisher({ queue }, { encode: json });
    const values = Array.from({ length: 200 }, (_, index) => 'é'.repeat(index === 100 ? 300_000 : index));
    const headers = { at: new Date(1000), big: 2n ** 60n, bytes: Buffer.of(1) };
    const sendOne = (value, index) => publisher.send({ value, headers, contentEncoding: index ? undefined : 'gzip' });
    await Promise.all(values.map(sendOne));

    let hasFailed = false;
    const received = [];
    await new Promise((resolve) => {
      const handler = (delivery) => {
        if (!hasFailed) {
          hasFailed = true;
          throw new Error('once');
        }
        if (received.push(delivery) === values.length) resolve();
      };
      session.consume({ queue }, handler, { decode: json, retryDelay: { min: 1 }, onError() {} });
    });
    assert.equal(
      received
        .map(({ value }) => value)
        .sort()
        .join(),
      values.sort().join(),
    );
    const { at, big, bytes } = received[0].message.headers;
    assert.equal([at.getTime(), big, bytes[0]].join(), [1000, 2n ** 60n, 1].join());
    await connection.close();
  }
};
