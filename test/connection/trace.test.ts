import { inspect } from 'node:util';
import { describe, expect, test } from 'vitest';
import { connect } from '../../src/index.js';
import { answers, startPeer } from './handshake-peer.js';

const kindOf = (frame) => (frame.method ?? frame.performative ?? frame).kind ?? frame.type;

describe.each(['0-9-1', '1.0'])('%s', (protocol) => {
  async function converse(options, offer = {}) {
    const script = answers(protocol, offer);
    const peer = await startPeer(protocol, script);
    await (await connect(`amqp://me:hunter2@${peer.address}`, { protocol, ...options })).close();
    return { ...peer, script };
  }

  test('every frame in and out is reported, with its size', async () => {
    const events = [];
    const { heard, script, sockets } = await converse({ trace: (event) => events.push(event) });
    const going = (way) => events.filter(({ direction }) => direction === way);
    const bytes = (way) => going(way).reduce((sum, { size }) => sum + size, 0);
    expect(going('out').map(({ frame }) => kindOf(frame))).toEqual(heard.map(kindOf));
    expect([bytes('out'), bytes('in')]).toEqual([sockets[0].bytesRead, Buffer.concat(script).length]);
  });

  test('the password is sent, and is in no event', async () => {
    const mechanisms = [
      { name: 'TWICE', start: ({ password }) => ({ initialResponse: password, respond: () => password }) },
    ];
    const events = [];
    const offer = { mechanisms: ['TWICE'], challenges: ['again'] };
    const { heard } = await converse({ mechanisms, trace: (event) => events.push(event) }, offer);
    const mentions = (frames) =>
      frames.filter((frame) => /hunter2|68 75 6e 74 65 72 32/.test(inspect(frame, { depth: null }))).length;
    expect([mentions(heard), mentions(events)]).toEqual([2, 0]);
  });

  test('a listener that throws is reported, and harms nothing', async () => {
    const codes = new Set();
    const trace = () => {
      throw new Error('clumsy');
    };
    await converse({ trace, onError: ({ code }) => codes.add(code) });
    expect(codes).toEqual(new Set(['HANDLER_FAILED']));
  });
});
