export type { BrokerOptions } from './options.js';
export { type Broker, startBroker } from './server.js';
export { startBrokerThread } from './thread.js';
