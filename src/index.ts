export * from './client/index.js';
export { type Binding, type DeclarationOptions, exclusiveQueue, sharedQueue } from './patterns/queues.js';
export { openRequester, type Requester, type RequesterOptions, type RequestOptions } from './patterns/requester.js';
export { openResponder, type Reply, type Responder, type ResponderOptions } from './patterns/responder.js';
export { type RetryOptions, retryPolicy } from './patterns/retry.js';
