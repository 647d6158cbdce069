// An adapter. Each file in this folder has these exports, and the jobs are written once over them.
import * as amqpwire from 'amqpwire';

export const body = (delivery) => delivery.message.body;
export const text = (delivery) => delivery.message.body.toString();
export const fields = (delivery) => delivery.message;
export const decoded = (delivery) => delivery.value;

const styleOptions = {
  manual: { settle: 'manual' },
  decode: { decode: amqpwire.json },
  retry: { retry: amqpwire.retryPolicy({ parkOn: 'parked', backoff: 0 }), onError() {} },
};

const accept = (delivery) => delivery.accept();

export async function connect({ url, protocol, ca }) {
  const connection = await amqpwire.connect(url, ca ? { protocol, tls: { ca } } : { protocol });
  return {
    openSession: async () => adapt(await connection.openSession()),
    async requester({ queue, window }) {
      const requester = await amqpwire.openRequester(connection, { queue }, { maxPending: window / 2 });
      return (message) => requester.request(message);
    },
    close: () => connection.close(),
  };
}

const adapt = (session) => ({
  /** Resolves to a function that sends one of ../../messages.js and returns a promise of its confirm. */
  async publisher({ queue, exchange, window, atLeastOnce }) {
    const publisher = await session.publisher(exchange ? { exchange } : { queue }, {
      maxInFlight: window,
      atLeastOnce,
    });
    return (message) => publisher.send(message);
  },
  /** Acknowledges each delivery after its handler, unless the style is 'manual'. */
  consume: ({ queue, window, style }, handler) =>
    session.consume({ queue }, handler, { prefetch: window, ...styleOptions[style] }),
  /** Only where the library can be read with `for await`. */
  messages: ({ queue, window }) => ({ deliveries: session.messages({ queue }, { prefetch: window }), accept }),
  accept,
});
