import fc from 'fast-check';
import { expect, test } from 'vitest';
import { StampReader, StampWriter, viewOf } from '../../../src/workload/measure/stamp.js';

function stamped(writer, size, sequence, due, lag) {
  const body = Buffer.alloc(size);
  return { body, correlationId: writer.write({ bytes: body, view: viewOf(body), stamped: true }, sequence, due, lag) };
}

test("a body begins with PerfTest's sequence number and time in milliseconds", () => {
  for (const size of [12, 16, 32, 1024]) {
    const { body, correlationId } = stamped(new StampWriter(1, 2), size, 7, 1_700_000_000_000_999, 0);
    expect(body.toString('hex', 0, 12)).toBe('000000070000018bcfe56800');
    expect(correlationId === undefined).toBe(size >= 32);
  }
});

test('a stream of stamps reads back at every size, past 2^32 messages', () => {
  const due = fc.oneof(fc.constant(1.8e15), fc.integer({ min: 0, max: 4e15 }));
  const message = fc.tuple(
    fc.nat(40),
    fc.oneof(fc.nat(), fc.integer({ min: 0, max: 2 ** 48 - 1 })),
    due,
    fc.oneof(fc.constant(0), fc.nat(2 ** 24)),
  );
  fc.assert(
    fc.property(fc.integer(), fc.nat(100_000), fc.array(message), (tag, publisher, messages) => {
      const writer = new StampWriter(tag, publisher);
      const reader = new StampReader();
      for (const [size, sequence, due, lag] of messages) {
        expect(reader.read(stamped(writer, size, sequence, due, lag))).toBe(true);
        expect({ ...reader }).toEqual({ tag, publisher, sequence, due, lag });
      }
    }),
  );
});

test("other people's messages have no stamp, even right after one of ours", () => {
  const reader = new StampReader();
  const ids = fc.oneof(
    fc.constant(undefined),
    fc.string(),
    fc.base64String({ minLength: 28, maxLength: 44 }),
    fc.uuid(),
  );
  fc.assert(
    fc.property(fc.uint8Array({ maxLength: 64 }), ids, (body, correlationId) => {
      reader.read(stamped(new StampWriter(1, 1), 16, 1, 1, 1));
      expect(reader.read({ body, correlationId })).toBe(false);
    }),
  );
});

test("the properties of a batch of 16-byte messages are read once, and two publishers' batches are kept apart", () => {
  const [reader, writers] = [new StampReader(), [new StampWriter(1, 0), new StampWriter(1, 1)]];
  let reads = 0;
  for (const [sequence, publisher] of [0, 0, 0, 1, 1, 0].entries()) {
    const { body, correlationId } = stamped(writers[publisher], 16, sequence, 1.8e15, 0);
    reader.read({
      body,
      get correlationId() {
        reads++;
        return correlationId;
      },
    });
    expect(reader).toMatchObject({ sequence, publisher });
  }
  expect(reads).toBe(3);
});
