// Spans for every publish and delivery in the process, joined through the traceparent header.
import { AsyncLocalStorage } from 'node:async_hooks';
import { channel, subscribe } from 'node:diagnostics_channel';
import { context, propagation, ROOT_CONTEXT, SpanKind, SpanStatusCode, trace } from '@opentelemetry/api';
import { withWireTypes } from 'amqpwire';

const tracer = trace.getTracer('amqpwire');
const storage = new AsyncLocalStorage();
const spans = new WeakMap();

/** The SDK's own manager keeps its storage private, and the delivery channel has to be bound to it. */
export const contextManager = {
  active: () => storage.getStore() ?? ROOT_CONTEXT,
  with: (active, run, self, ...args) => storage.run(active, () => run.apply(self, args)),
  bind: (active, target) =>
    typeof target === 'function' ? storage.run(active, AsyncLocalStorage.bind, target) : target,
  enable: () => contextManager,
  disable: () => contextManager,
};

function end(key, problem) {
  const span = spans.get(key);
  spans.delete(key);
  if (problem !== undefined) span?.setStatus({ code: SpanStatusCode.ERROR, message: problem });
  span?.end();
}

subscribe('amqpwire:publish', (event) => {
  const { queue, exchange, address } = event.publisher.target;
  const span = tracer.startSpan(`send ${queue ?? exchange ?? address ?? ''}`.trim(), { kind: SpanKind.PRODUCER });
  spans.set(event, span);
  // The caller's message may be in use elsewhere, so it is replaced and not changed.
  const headers = withWireTypes(event.message.headers ?? {});
  propagation.inject(trace.setSpan(context.active(), span), headers);
  event.message = { ...event.message, headers };
});

subscribe('amqpwire:outcome', ({ publish, error }) => end(publish, error?.message));

channel('amqpwire:delivery').bindStore(storage, ({ consumer, delivery }) => {
  end(delivery, 'tried again');
  const parent = propagation.extract(ROOT_CONTEXT, delivery.message.headers);
  const span = tracer.startSpan(`process ${consumer.queue ?? ''}`.trim(), { kind: SpanKind.CONSUMER }, parent);
  spans.set(delivery, span);
  return trace.setSpan(parent, span);
});

subscribe('amqpwire:settle', ({ delivery, settlement }) =>
  end(delivery, settlement === 'accept' ? undefined : 'not accepted'),
);
