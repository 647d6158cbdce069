import type { Dialect } from './dialect.js';
import { rabbitmq } from './rabbitmq.js';

const model = rabbitmq('4.2');

/** The embedded broker, which is modelled on RabbitMQ. */
export const amqpwire: Dialect = {
  ...model,
  hasStreams: false,
  waitsForDownQueues: false,
  settlesLate: false,
  releasesOnDetach: false,
  lacks: model.lacks.filter((feature) => feature !== 'abort'),
};
