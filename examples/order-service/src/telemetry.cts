// Load this first, with `node --require`. It prints each span; put your collector's exporter in that one's place.
import { ConsoleSpanExporter, NodeTracerProvider, SimpleSpanProcessor } from '@opentelemetry/sdk-trace-node';
import { instrument } from 'amqpwire/opentelemetry';

new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(new ConsoleSpanExporter())] }).register();
instrument();
