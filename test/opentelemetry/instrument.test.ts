import { setImmediate as turn } from 'node:timers/promises';
import { context, SpanKind, SpanStatusCode, trace } from '@opentelemetry/api';
import { MeterProvider, MetricReader } from '@opentelemetry/sdk-metrics';
import { InMemorySpanExporter, NodeTracerProvider, SimpleSpanProcessor } from '@opentelemetry/sdk-trace-node';
import { expect, onTestFinished, test } from 'vitest';
import { retryPolicy } from '../../src/index.js';
import { contextOf, instrument } from '../../src/opentelemetry/index.js';
import { eventually, onEmbeddedBroker } from '../support/site.js';

const exporter = new InMemorySpanExporter();
new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] }).register();
const tracer = trace.getTracer('shop');

class Reader extends MetricReader {
  async onForceFlush() {}
  async onShutdown() {}
}

function observe() {
  exporter.reset();
  const reader = new Reader();
  const stop = instrument({ meterProvider: new MeterProvider({ readers: [reader] }) });
  onTestFinished(stop);
  const spans = (name) => exporter.getFinishedSpans().filter((span) => span.name === name);
  const parentOf = ({ parentSpanContext }) =>
    exporter.getFinishedSpans().find((span) => span.spanContext().spanId === parentSpanContext?.spanId)?.name;
  /** By metric: the count for each error type. */
  const counts = async () => {
    const [{ metrics }] = (await reader.collect()).resourceMetrics.scopeMetrics;
    const countsOf = (points) =>
      Object.fromEntries(
        points.map(({ attributes, value }) => [attributes['error.type'] ?? 'ok', value.count ?? value]),
      );
    return Object.fromEntries(metrics.map(({ descriptor, dataPoints }) => [descriptor.name, countsOf(dataPoints)]));
  };
  return { spans, parentOf, counts, stop };
}

onEmbeddedBroker((site) => {
  test('a message stays in its trace through a retry schedule and parking', async () => {
    const { spans } = observe();
    const [queue, parkOn] = [await site.queue(['x']), await site.queue()];
    const retry = retryPolicy({ schedule: [1], parkOn });
    await (await site.open()).session.consume({ queue }, () => Promise.reject(new Error('no')), { retry });
    await eventually(() => spans(`send ${parkOn}`).length).toBe(1);
    const all = [`send ${queue}`, `process ${queue}`, `send ${parkOn}`].flatMap(spans);
    expect(all.map((span) => span.spanContext().traceId)).toEqual(Array(4).fill(all[0].spanContext().traceId));
  });

  test("a handler's spans join the publisher's trace under the stock context manager, on each attempt", async () => {
    const queue = await site.queue();
    const { spans, parentOf, counts } = observe();
    const { session } = await site.open();
    let runs = 0;
    const handler = async () => {
      await turn();
      tracer.startSpan('work').end();
      if (runs++ === 0) throw new RangeError('not yet');
    };
    await session.consume({ queue }, handler, { retryDelay: { min: 1 } });
    const publisher = await session.publisher({ queue });
    const message = Object.freeze({ body: 'abc', messageId: 'id' });
    await tracer.startActiveSpan('checkout', (span) => publisher.send(message).finally(() => span.end()));
    await eventually(() => spans(`process ${queue}`).length).toBe(2);

    const [[sent], processed] = [spans(`send ${queue}`), spans(`process ${queue}`)];
    expect([sent, ...processed, ...spans('work')].map(parentOf)).toEqual([
      'checkout',
      sent.name,
      sent.name,
      processed[0].name,
      processed[0].name,
    ]);
    expect([sent.kind, processed[0].kind]).toEqual([SpanKind.PRODUCER, SpanKind.CONSUMER]);
    expect(processed.map(({ status }) => status.code)).toEqual([SpanStatusCode.ERROR, SpanStatusCode.UNSET]);
    expect(sent.attributes).toMatchObject({
      'messaging.operation.type': 'send',
      'messaging.destination.name': queue,
      'messaging.message.id': 'id',
      'messaging.message.body.size': 3,
      'server.port': Number(new URL(site.url).port),
    });
    expect(await counts()).toEqual({
      'messaging.client.operation.duration': { ok: 1 },
      'messaging.client.sent.messages': { ok: 1 },
      'messaging.client.consumed.messages': { ok: 2 },
      'messaging.process.duration': { RangeError: 1, ok: 1 },
    });
  });

  test('in a loop the span lasts until the delivery is settled or failed, and contextOf gives it', async () => {
    const queue = await site.queue(['x']);
    const { spans, parentOf } = observe();
    for await (const delivery of (await site.open()).session.messages({ queue }, { retryDelay: { min: 1 } })) {
      context.with(contextOf(delivery), () => tracer.startSpan('work').end());
      if (delivery.redelivered && delivery.accept()) break;
      delivery.fail(new Error('not yet'));
    }
    expect(spans('work').map(parentOf)).toEqual([`process ${queue}`, `process ${queue}`]);
    expect(spans(`process ${queue}`).map(({ status }) => status.code)).toEqual([
      SpanStatusCode.ERROR,
      SpanStatusCode.UNSET,
    ]);
  });

  test('a send that fails in any way ends its span once, and none is made after stopping', async () => {
    const queue = await site.queue();
    const { spans, stop } = observe();
    const publisher = await (await site.open()).session.publisher({ queue });
    await expect(publisher.send({ body: 5 })).rejects.toThrow();
    await expect(publisher.send({ body: '', headers: 'none' })).rejects.toThrow();
    await publisher.close();
    await expect(publisher.send({ body: '' })).rejects.toThrow();
    stop();
    await expect(publisher.send({ body: '' })).rejects.toThrow();
    expect(spans(`send ${queue}`).map(({ attributes }) => attributes['error.type'])).toEqual([
      'INVALID_ARGUMENT',
      'INVALID_ARGUMENT',
      'NOT_SENT',
    ]);
  });
});
