/** Spans and metrics for every connection in the process, made from the client's diagnostics channels. */
import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import {
  type Attributes,
  type Context,
  context,
  type Histogram,
  type MeterProvider,
  metrics,
  propagation,
  ROOT_CONTEXT,
  SpanKind,
  SpanStatusCode,
  type TextMapGetter,
  type TracerProvider,
  trace,
} from '@opentelemetry/api';
import type { AnyMessage, Delivery, DeliveryEvent, OutcomeEvent, PublishEvent, SettleEvent, Table } from '../index.js';
import { withWireTypes } from '../index.js';
import { BUCKETS, errorType, messageAttributes, operationAttributes } from './attributes.js';

export interface InstrumentOptions {
  /** Left out, the global one, as is `meterProvider`. */
  tracerProvider?: TracerProvider | undefined;
  meterProvider?: MeterProvider | undefined;
}

interface Operation {
  /** Has the operation's span. */
  readonly context: Context;
  /** Returns the attributes for its metrics. */
  end(failure?: { error: unknown }): Attributes;
}

const contexts = new WeakMap<Delivery, Context>();

/** RabbitMQ turns a long header into bytes between the protocols. */
const headerGetter: TextMapGetter<Table> = {
  keys: Object.keys,
  get: (headers, name) =>
    typeof headers[name] === 'string' || Buffer.isBuffer(headers[name]) ? String(headers[name]) : undefined,
};

/** The context of a delivery's span. A handler runs in it already; the body of a `for await` loop does not. */
export function contextOf(delivery: Delivery): Context {
  return contexts.get(delivery) ?? context.active();
}

/** A malformed field throws, and a subscriber must not. */
function readable({ message }: Delivery): AnyMessage {
  try {
    return { ...message };
  } catch {
    return {};
  }
}

/** Call it once the SDK has started. Returns what stops it again. */
export function instrument({ tracerProvider, meterProvider }: InstrumentOptions = {}): () => void {
  const tracer = (tracerProvider ?? trace).getTracer('amqpwire');
  const meter = (meterProvider ?? metrics).getMeter('amqpwire');
  const seconds = { unit: 's', advice: { explicitBucketBoundaries: BUCKETS } };
  const sendDuration = meter.createHistogram('messaging.client.operation.duration', seconds);
  const processDuration = meter.createHistogram('messaging.process.duration', seconds);
  const sent = meter.createCounter('messaging.client.sent.messages', { unit: '{message}' });
  const consumed = meter.createCounter('messaging.client.consumed.messages', { unit: '{message}' });
  const sends = new WeakMap<PublishEvent, Operation>();
  const unsettled = new WeakMap<Delivery, Operation>();

  function begin(kind: SpanKind, parent: Context, common: Attributes, own: Attributes, duration: Histogram): Operation {
    const name = [common['messaging.operation.name'], common['messaging.destination.name']].join(' ').trim();
    const span = tracer.startSpan(name, { kind, attributes: { ...common, ...own } }, parent);
    const start = performance.now();
    return {
      context: trace.setSpan(parent, span),
      end(failure) {
        const attributes = failure === undefined ? common : { ...common, 'error.type': errorType(failure.error) };
        if (failure !== undefined) {
          span
            .setAttributes(attributes)
            .setStatus({ code: SpanStatusCode.ERROR, message: (failure.error as Error)?.message });
        }
        span.end();
        duration.record((performance.now() - start) / 1000, attributes);
        return attributes;
      },
    };
  }

  function onPublish(event: PublishEvent): void {
    const { connection, publisher, message } = event;
    const target: { queue?: string; exchange?: string; address?: string | null; key?: string | undefined } =
      publisher.target as object;
    const common = operationAttributes(
      connection,
      'send',
      target.queue ?? target.exchange ?? target.address ?? undefined,
    );
    const own = messageAttributes(message, message.key ?? target.key);
    // A copy that is sent outside any span, as a retry policy's is, stays in the trace of its original.
    const active = context.active();
    const parent = trace.getSpan(active) ? active : propagation.extract(active, message.headers ?? {}, headerGetter);
    const operation = begin(SpanKind.PRODUCER, parent, common, own, sendDuration);
    sends.set(event, operation);
    // Headers that are not a table are left for the publisher to refuse.
    if (message.headers !== undefined && (typeof message.headers !== 'object' || message.headers === null)) return;
    // The caller's message may be in use elsewhere, so it is replaced and not changed.
    const headers = withWireTypes(message.headers ?? {});
    propagation.inject(operation.context, headers);
    event.message = { ...message, headers };
  }

  function onOutcome({ publish, error }: OutcomeEvent): void {
    const attributes = sends.get(publish)?.end(error && { error });
    if (attributes !== undefined) sent.add(1, attributes);
  }

  function onDelivery(event: DeliveryEvent): void {
    const { connection, consumer, delivery, handler } = event;
    const message = readable(delivery);
    const source: { address?: string; exchange?: string } = consumer.source as object;
    // A name that the broker made up would give every run a series of its own.
    const queue = /^amq(pwire)?\.gen-/.test(consumer.queue ?? '') ? undefined : consumer.queue;
    const common = operationAttributes(connection, 'process', queue ?? source.address ?? source.exchange);
    const parent = propagation.extract(ROOT_CONTEXT, message.headers ?? {}, headerGetter);
    const operation = begin(
      SpanKind.CONSUMER,
      parent,
      common,
      messageAttributes(message, delivery.routingKey),
      processDuration,
    );
    if (!contexts.has(delivery)) consumed.add(1, common);
    contexts.set(delivery, operation.context);
    if (handler === undefined) {
      unsettled.get(delivery)?.end({ error: { name: 'retried' } });
      unsettled.set(delivery, operation);
      return;
    }
    event.handler = async (given) => {
      try {
        await context.with(operation.context, handler, undefined, given);
      } catch (error) {
        operation.end({ error });
        throw error;
      }
      operation.end();
    };
  }

  /** In a loop, a span lasts until its delivery is settled. */
  function onSettle({ delivery, settlement }: SettleEvent): void {
    const name = typeof settlement === 'string' ? settlement : 'modify';
    unsettled.get(delivery)?.end(settlement === 'accept' ? undefined : { error: { name } });
    unsettled.delete(delivery);
  }

  const listeners = Object.entries({ publish: onPublish, outcome: onOutcome, delivery: onDelivery, settle: onSettle });
  for (const [name, listener] of listeners) subscribe(`amqpwire:${name}`, listener as (event: unknown) => void);
  return () => {
    for (const [name, listener] of listeners) unsubscribe(`amqpwire:${name}`, listener as (event: unknown) => void);
  };
}
