export type { Broker, QueuedMessage, QueueSnapshot } from './api.js';
export type { BrokerOptions } from './options.js';
export { startBroker, startBrokerThread } from './start.js';
