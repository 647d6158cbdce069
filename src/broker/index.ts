export type { Broker, BrokerOptions, QueuedMessage, QueueSnapshot } from './api.js';
export { startBroker, startBrokerThread } from './start.js';
