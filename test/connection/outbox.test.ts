import { setImmediate as turn } from 'node:timers/promises';
import fc from 'fast-check';
import { expect, it, vi } from 'vitest';
import { Outbox } from '../../src/connection/outbox.js';

/** Like a socket, it looks at a chunk only when it gets round to sending it. */
function slowSocket() {
  const events = { drained: vi.fn(), overflowed: vi.fn() };
  const queue = [];
  const socket = {
    events,
    outbox: new Outbox(events),
    sent: [],
    isFast: false,
    writableLength: 0,
    write(chunk, written) {
      if (this.isFast && queue.length === 0) {
        this.sent.push(Buffer.from(chunk));
        process.nextTick(written);
        return;
      }
      this.writableLength += chunk.length;
      queue.push({ chunk, written });
    },
    transmit(count = Infinity) {
      for (const { chunk, written } of queue.splice(0, count)) {
        this.sent.push(Buffer.from(chunk));
        this.writableLength -= chunk.length;
        written();
      }
    },
  };
  socket.outbox.connect(socket);
  return socket;
}

const raw = (writer, bytes) => writer.raw(bytes);

it('two outboxes that share their slabs each send exactly what was committed, in order', async () => {
  const size = fc.oneof({ weight: 5, arbitrary: fc.nat(3000) }, fc.nat(300_000));
  const kind = fc.constantFrom('send', 'send', 'send', 'fail', 'turn', 'flush', 'transmit', 'speed');
  await fc.assert(
    fc.asyncProperty(fc.array(fc.tuple(fc.nat(1), kind, size), { maxLength: 60, size: 'max' }), async (script) => {
      const sockets = [slowSocket(), slowSocket()];
      const expected = [[], []];
      for (const [step, [which, kind, size]] of script.entries()) {
        const socket = sockets[which];
        const bytes = Buffer.alloc(size, `${step},`);
        const failing = (writer) => {
          writer.raw(bytes);
          throw new Error('half way');
        };
        if (kind === 'send') socket.outbox.send(raw, expected[which][expected[which].push(bytes) - 1]);
        else if (kind === 'fail') expect(() => socket.outbox.send(failing)).toThrow('half way');
        else if (kind === 'turn') await turn();
        else if (kind === 'flush') socket.outbox.flush();
        else if (kind === 'transmit') socket.transmit(size % 3);
        else socket.isFast = !socket.isFast;
      }
      await turn();
      for (const [which, socket] of sockets.entries()) {
        socket.transmit();
        expect(Buffer.concat(socket.sent).equals(Buffer.concat(expected[which]))).toBe(true);
        expect(socket.outbox.congested).toBe(false);
      }
    }),
    { numRuns: 100 },
  );
});

it("one turn's frames and batches go out in one write", async () => {
  const socket = slowSocket();
  const { outbox } = socket;
  outbox.send(raw, Buffer.from('a'));
  outbox.defer({ flush: () => outbox.send(raw, Buffer.from('c')) });
  outbox.send(raw, Buffer.from('b'));
  await turn();
  socket.transmit();
  expect(socket.sent.map(String)).toEqual(['abc']);
});

it('a socket that falls behind is congested, then full, then given up on', async () => {
  const socket = slowSocket();
  const { outbox, events } = socket;
  const mebibyte = Buffer.alloc(2 ** 20);
  const fillTo = async (mebibytes) => {
    while (socket.writableLength < mebibytes * 2 ** 20) outbox.send(raw, mebibyte);
    await turn();
    return [outbox.congested, outbox.full, events.overflowed.mock.calls.length > 0];
  };
  expect(await fillTo(1)).toEqual([false, false, false]);
  expect(await fillTo(2)).toEqual([true, false, false]);
  socket.transmit();
  expect([outbox.congested, events.drained.mock.calls.length]).toEqual([false, 1]);
  expect(await fillTo(65)).toEqual([true, true, false]);
  expect(await fillTo(98)).toEqual([true, true, true]);
});
