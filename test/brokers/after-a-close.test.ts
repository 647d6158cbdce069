import amqplib from 'amqplib';
import { expect, it } from 'vitest';
import { rabbitmq } from '../support/brokers.js';
import { fails, Rig, rabbit091, range } from './rig.js';

it.runIf(rabbitmq.available).each([4096, 65_536])(
  'a refused send beside a consumer that is busy with %d-byte messages leaves the connection open',
  async (size) => {
    const rig = new Rig(rabbit091);
    const queue = await rig.queue();
    const other = await amqplib.connect(rabbitmq.url);
    const channel = await other.createConfirmChannel();
    for (const _ of range(1000)) channel.sendToQueue(queue, Buffer.alloc(size));
    await channel.waitForConfirms();
    await other.close();

    const states = [];
    const connection = await rig.connect({ onStateChange: (state) => states.push(state) });
    for (const _ of range(10)) {
      const session = await connection.openSession();
      const publisher = await session.publisher({ exchange: 'no-such-exchange' });
      await session.consume({ queue }, (delivery) => void delivery.requeue(), { prefetch: 500, settle: 'manual' });
      await fails(publisher.send({ body: 'x' }), 'REFUSED', { brokerCode: 404 });
      await session.close();
    }
    expect(states).toEqual([]);
    expect(rig.errors.filter(({ scope }) => scope === 'connection')).toEqual([]);
  },
);
