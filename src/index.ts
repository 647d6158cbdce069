export * from './client/index.js';
export { type BatchHandler, type BatchOptions, consumeBatches } from './patterns/batches.js';
export { type RetryHistory, retryHistory } from './patterns/copies.js';
export { type Death, deathsOf } from './patterns/deaths.js';
export { type Binding, type DeclarationOptions, exclusiveQueue, sharedQueue } from './patterns/queues.js';
export { openRequester, type Requester, type RequesterOptions, type RequestOptions } from './patterns/requester.js';
export { openResponder, type Reply, type Responder, type ResponderOptions } from './patterns/responder.js';
export { type RetryOptions, retryPolicy } from './patterns/retry.js';
