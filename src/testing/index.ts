/** fast-check arbitraries for both protocols. fast-check is an optional peer: install it to use this entry. */
export * as amqp10 from './amqp10.js';
export * as amqp091 from './amqp091.js';
export { anyChunking, damaged } from './bytes.js';
