import amqplib from 'amqplib';
import { describe, expect, it } from 'vitest';
import { rabbitmq } from '../support/brokers.js';
import { fails, Rig, rabbit091, rabbits } from './rig.js';

describe.runIf(rabbitmq.available)('URLs as amqplib takes them', () => {
  it.each(rabbits)('$label: a vhost of / and frameMax', async (setup) => {
    const url = `${rabbitmq.url}//?frameMax=8192&channelMax=9&locale=en_US`;
    await (await amqplib.connect(url)).close();
    const sizes = [];
    const trace = ({ direction, frame }) => {
      const size = frame.method?.frameMax ?? frame.performative?.maxFrameSize;
      if (direction === 'out' && size) sizes.push(size);
    };
    await (await new Rig(setup).connect({ trace }, url)).openSession();
    expect(sizes).toEqual([8192]);
  });

  it('a frame size that RabbitMQ hangs up on is named', async () => {
    const connecting = new Rig(rabbit091).connect({}, `${rabbitmq.url}?frame_max=4096`);
    await fails(connecting, 'CONNECTION_LOST', { message: expect.stringMatching(/frames of 4096 bytes.*frame size/) });
  });
});
