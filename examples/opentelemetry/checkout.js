// node checkout.js
// One trace from a publisher, through the broker, into a consumer's handler. Each span is printed as it ends.
import { trace } from '@opentelemetry/api';
import { NodeTracerProvider, SimpleSpanProcessor } from '@opentelemetry/sdk-trace-node';
import { connect, sharedQueue } from 'amqpwire';
import { instrument } from 'amqpwire/opentelemetry';

const { AMQP_URL = 'amqp://localhost', QUEUE: queue = 'invoices' } = process.env;

const printer = {
  export(spans, done) {
    for (const span of spans) {
      const { traceId, spanId } = span.spanContext();
      console.log(JSON.stringify({ name: span.name, traceId, spanId, parentId: span.parentSpanContext?.spanId }));
    }
    done({ code: 0 });
  },
  async shutdown() {},
};
const provider = new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(printer)] });
provider.register();
instrument();
const tracer = trace.getTracer('shop');

const connection = await connect(AMQP_URL);
const session = await connection.openSession();
await session.consume(sharedQueue(queue), () => {
  tracer.startSpan('write invoice').end();
  void connection.close();
});

const publisher = await session.publisher({ queue });
await tracer.startActiveSpan('checkout', (span) => publisher.send({ body: 'order 1' }).finally(() => span.end()));
await connection.closed;
await provider.shutdown();
