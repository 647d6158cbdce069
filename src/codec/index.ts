export { AmqpError } from '../support/errors.js';
export * as amqp10 from './amqp10/index.js';
export * as amqp091 from './amqp091/index.js';
export { MAX_ELEMENTS, MAX_NESTING } from './limits.js';
export { plain, type Table, Typed, typeOf, type Value, type WireType, withWireTypes } from './values.js';
export { wholeSeconds, wire } from './wire.js';
