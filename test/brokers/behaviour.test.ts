import { describe } from 'vitest';
import { brokerBehaviour } from '../embedded-broker/behaviour.js';
import { rabbitmq } from '../support/brokers.js';

describe.skipIf(!rabbitmq.available)('RabbitMQ', () => brokerBehaviour(() => rabbitmq.url));
