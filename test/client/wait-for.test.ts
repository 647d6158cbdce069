import { expect, test } from 'vitest';
import { eventually, onEmbeddedBroker } from '../support/site.js';

onEmbeddedBroker((site) => {
  test('waitFor keeps trying, reports once, and connects when the broker is there', async () => {
    const proxy = await site.proxy();
    proxy.refuse();
    const opening = site.open({ waitFor: Infinity }, proxy.url);
    await eventually(() => proxy.counts.refused).toBeGreaterThan(3);
    proxy.refuse(false);
    const { connection, errors } = await opening;
    expect([connection.state, errors.length]).toEqual(['open', 1]);
  });

  test('waitFor runs out with the last reason, and a signal ends it', async () => {
    const proxy = await site.proxy();
    await proxy.close();
    await expect(site.open({ waitFor: 1000 }, proxy.url)).rejects.toMatchObject({
      code: 'TIMEOUT',
      cause: { code: 'CONNECT_FAILED' },
    });
    await expect(site.open({ waitFor: Infinity, signal: AbortSignal.timeout(20) }, proxy.url)).rejects.toMatchObject({
      code: 'ABORTED',
    });
  });
});
