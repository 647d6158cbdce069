import { setImmediate, setTimeout } from 'node:timers/promises';

export async function importTime({ module }) {
  const start = performance.now();
  await import(module);
  return { millis: performance.now() - start };
}

/** The bytes that JavaScript can still reach, in the heap and in buffers. */
async function liveBytes() {
  // Buffers are freed a collection later than the objects that own them.
  for (let i = 0; i < 3; i++) {
    await setImmediate();
    globalThis.gc();
  }
  const { heapUsed, external } = process.memoryUsage();
  return heapUsed + external;
}

const IDLE_CONNECTIONS = 200;

/** What one more connection with an open session costs, once the first ones have paid for the code. */
export async function idle(client, spec) {
  const held = [];
  async function openMore(count) {
    for (let i = 0; i < count; i++) {
      const connection = await client.connect(spec);
      held.push([connection, await connection.openSession()]);
    }
    await setTimeout(100);
    return liveBytes();
  }
  const before = await openMore(IDLE_CONNECTIONS / 4);
  const after = await openMore(IDLE_CONNECTIONS);
  return { total: held.length, bytesEach: (after - before) / IDLE_CONNECTIONS };
}

/** What one more kept body costs a consumer that keeps one in a thousand, once it has been doing so for a while. */
export async function retain(client, spec) {
  const kept = [];
  let total = 0;
  const session = await (await client.connect(spec)).openSession();
  await session.consume(spec, (delivery) => {
    const body = client.body(delivery);
    if (++total % 1000 === 0) kept.push(body);
  });
  async function after(millis) {
    await setTimeout(millis);
    return { bytes: await liveBytes(), kept: kept.length };
  }
  // The first collections also free what start-up left behind.
  await after(spec.warmup);
  const start = await after(spec.warmup);
  const end = await after(spec.measure);
  return { total, bytesEach: (end.bytes - start.bytes) / (end.kept - start.kept) };
}
