import { expect, test } from 'vitest';

export function mandatoryScenarios(site) {
  test('without mandatory, a message that reaches no queue is confirmed, beside a lookalike that is returned', async () => {
    const { session } = await site.open();
    const exchange = site.name();
    await session.declareExchange(exchange);
    const [strict, lax] = [
      await session.publisher({ exchange, key: 'k' }),
      await session.publisher({ exchange, key: 'k' }, { mandatory: false }),
    ];
    const body = 'x';
    const outcomes = await Promise.allSettled([
      lax.send({ body }),
      strict.send({ body }),
      strict.send({ body }, { mandatory: false }),
    ]);
    expect(outcomes).toMatchObject([
      { status: 'fulfilled' },
      { reason: { code: 'UNROUTABLE', message: expect.stringContaining('mandatory: false') } },
      { status: 'fulfilled' },
    ]);
    const shell = (...flags) => site.cli(['send', '--exchange', exchange, ...flags, 'x']).ended;
    expect(await shell()).toMatchObject({ code: 1, stderr: expect.stringContaining('--no-mandatory') });
    expect(await shell('--no-mandatory')).toMatchObject({ code: 0 });
  });
}
