// The messages of every job. Drivers send them, the null peer floods with them, and the runner checks byte counts by them.

/** Every opaque body is made of this byte, so that a consumer can tell that it read the right place. */
export const FILL = 'x'.charCodeAt(0);

export const FRAME_SIZE = 128 << 10;

export const asBuffer = (body) => (typeof body === 'string' ? Buffer.from(body) : body);

/** Messages that differ repeat after this many. */
const CYCLE = 4096;

/** [one message in how many, bytes], rarest first. */
const MIXED_SIZES = [
  [CYCLE, 16 << 20],
  [2048, 1 << 20],
  [128, 64 << 10],
  [16, 4096],
  [8, 0],
  [4, 1024],
  [2, 256],
  [1, 16],
];

const bytes = (size) => Buffer.alloc(size, FILL);
const cycleOf = (make) => Array.from({ length: CYCLE }, (_, index) => make(index));
const hex = (index, digits) => (Math.imul(index + 1, 0x9e3779b1) >>> 0).toString(16).padStart(digits, '0');

function order(index, size) {
  const value = { id: index, customer: hex(index, 8), total: index / 4, paid: index % 2 === 0, note: '' };
  value.note = 'x'.repeat(Math.max(0, size - JSON.stringify(value).length));
  return value;
}

const shapes = {
  plain: (size) => [{ body: bytes(size) }],
  realistic: (size) =>
    cycleOf((index) => ({
      body: bytes(size),
      messageId: `order-${hex(index, 16)}`,
      contentType: `application/vnd.order.v${index}`,
      timestamp: new Date((1_700_000_000 + index) * 1000),
      headers: {
        trace: hex(index, 32),
        tenant: `tenant-${index}`,
        sequence: 100_000 + index,
        weight: index + 0.5,
        urgent: index % 2 === 0,
      },
    })),
  string: (size) => cycleOf((index) => ({ body: bytes(size).fill(hex(index, 8), 0, Math.min(8, size)).toString() })),
  json: (size) => cycleOf((index) => ({ body: JSON.stringify(order(index, size)) })),
  keyed: (size) => cycleOf((index) => ({ body: bytes(size), key: `order.${hex(index, 8)}.created` })),
  mixed: () => cycleOf((index) => ({ body: bytes(MIXED_SIZES.find(([every]) => (index + 1) % every === 0)[1]) })),
};

/** One cycle of a job's messages. Its length is a power of two, and its text is ASCII. */
export const messagesOf = ({ shape, size }) => shapes[shape](size);

/** The body bytes in the first `count` messages of a job. */
export function bodyBytes(messages, count) {
  const sum = (some) => some.reduce((total, { body }) => total + body.length, 0);
  return Math.floor(count / messages.length) * sum(messages) + sum(messages.slice(0, count % messages.length));
}
