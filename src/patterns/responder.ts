import type {
  CloseOptions,
  Connection,
  ConsumeOptions,
  Delivery,
  Dialect,
  Message,
  MessageId,
  Protocol,
  Publisher,
  QueueDeclaration,
  Source,
  Table,
} from '../client/index.js';
import { decode } from '../client/index.js';
import { AmqpError } from '../support/errors.js';
import { underOneDeadline } from '../support/waiting.js';
import { errorReply } from './remote-error.js';

/** A message, or only its body. Nothing is an empty body. */
// biome-ignore lint/suspicious/noConfusingVoidType: a handler need not return
export type Reply<P extends Protocol = Protocol> = Message<P> | string | Uint8Array | void;

/** As for `consume`, but `concurrency` is the prefetch unless told. */
export type ResponderOptions<T = unknown, P extends Protocol = Protocol> = ConsumeOptions<T, P> & { settle?: never };

export interface Responder extends AsyncDisposable {
  /** Resolves when the responder has closed: to nothing if it was asked to, else to the reason. */
  readonly closed: Promise<AmqpError | undefined>;
  /** Takes no more requests, and answers those in hand until the deadline. */
  close(options?: CloseOptions): Promise<void>;
}

/** Answers each request with what `handler` returns or throws. A request is accepted once its reply has gone. */
export async function openResponder<T = unknown, P extends Protocol = Protocol>(
  connection: Connection & { protocol: P },
  source: Source | QueueDeclaration,
  handler: (request: Delivery<T>) => Reply<P> | Promise<Reply<P>>,
  options?: ResponderOptions<T, P>,
): Promise<Responder> {
  if (typeof handler !== 'function') throw new AmqpError('INVALID_ARGUMENT', 'link', 'a handler must be a function');
  const { decode: decoding, ...rest } = (options ?? {}) as ResponderOptions<T>;
  const run = (request: Delivery<T>) => {
    if (decoding !== undefined) request.value = decode(request.message, decoding, connection.maxMessageSize);
    return handler(request) as Reply | Promise<Reply>;
  };

  // Apart, since a forbidden reply address ends the session that sends to it.
  const [requests, replies] = await Promise.all([connection.openSession(), connection.openSession()]);
  const close = (closeOptions: CloseOptions = {}): Promise<void> =>
    underOneDeadline(closeOptions, async (deadline) => {
      await requests.close(deadline);
      await replies.close(deadline);
    });
  try {
    const publisher = await replies.publisher({ address: null });
    // It outlasts plain consumers at a close, as their handlers may be waiting for its replies.
    const consumeOptions = {
      closeOrder: 1,
      ...rest,
      concurrency: rest.concurrency ?? rest.prefetch ?? 100,
      settle: 'auto',
    };
    const consumer = await requests.consume(
      source,
      (request) => answer(request as Delivery<T>, run, publisher, connection.dialect),
      consumeOptions as ConsumeOptions<unknown, P>,
    );
    const closed = Promise.race([consumer.closed, publisher.closed]).finally(close);
    return { closed, close, [Symbol.asyncDispose]: close };
  } catch (error) {
    await close();
    throw error;
  }
}

async function answer<T>(
  request: Delivery<T>,
  run: (request: Delivery<T>) => Reply | Promise<Reply>,
  publisher: Publisher,
  dialect: Dialect,
): Promise<void> {
  const { replyTo, correlationId = request.message.messageId } = request.message;
  // With nobody to tell, an error is left to the consumer's retry policy.
  if (!replyTo) return void (await run(request));
  let reply: Reply;
  try {
    const result = run(request);
    reply = typeof (result as Promise<Reply> | undefined)?.then === 'function' ? await result : (result as Reply);
  } catch (error) {
    reply = errorReply(error);
  }
  const annotations = dialect.replyAnnotations?.(request.message);
  let failure = await send(publisher, reply, replyTo, correlationId, annotations);
  if (failure?.code === 'INVALID_ARGUMENT' || failure?.code === 'LIMIT_EXCEEDED') {
    failure = await send(publisher, errorReply(failure), replyTo, correlationId, annotations);
  }
  // Unroutable means that the requester has gone.
  if (failure === undefined || failure.code === 'UNROUTABLE') return;
  // The work is done, and doing it again would not mend the address. After a break this accepts nothing.
  request.accept();
  throw failure;
}

function send(
  publisher: Publisher,
  reply: Reply,
  to: string | Buffer,
  correlationId: MessageId | undefined,
  annotations: Table | undefined,
): Promise<AmqpError | undefined> {
  const isMessage = typeof reply === 'object' && reply !== null && !(reply instanceof Uint8Array);
  const message: Message<'1.0'> = isMessage
    ? { durable: false, ...reply, to, correlationId }
    : { body: reply ?? '', durable: false, to, correlationId };
  if (annotations !== undefined) message.annotations = { ...message.annotations, ...annotations };
  return new Promise((resolve) => {
    try {
      publisher.write(message, resolve);
    } catch (error) {
      resolve(error as AmqpError);
    }
  });
}
