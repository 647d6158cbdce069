import { afterAll } from 'vitest';
import { startBroker } from '../../src/broker/index.js';
import { brokerBehaviour } from './behaviour.js';

const broker = await startBroker();
afterAll(broker.close);

brokerBehaviour(
  () => broker.url,
  (definitions) => startBroker({ definitions }),
);
