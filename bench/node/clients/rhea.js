// It merges the dispositions of one turn of the event loop by itself.
import { on, once } from 'node:events';
import rhea from 'rhea';
import { asBuffer, FRAME_SIZE } from '../../messages.js';
import { accepting } from './rivals.js';

export const body = ({ message }) => message.body.content;
export const text = ({ message }) => message.body.content.toString();
export const fields = ({ message }) => ({
  messageId: message.message_id,
  contentType: message.content_type,
  timestamp: message.creation_time,
  correlationId: message.correlation_id,
  headers: message.application_properties,
});

export const toRhea = ({ body, messageId, contentType, timestamp, headers, correlationId, replyTo }, to) => ({
  durable: true,
  body: rhea.message.data_section(asBuffer(body)),
  to,
  message_id: messageId,
  content_type: contentType,
  creation_time: timestamp,
  correlation_id: correlationId,
  reply_to: replyTo,
  application_properties: headers,
});

export async function connect({ port, ca, noDelay }) {
  const connection = rhea.connect({
    host: '127.0.0.1',
    port,
    username: 'guest',
    password: 'guest',
    reconnect: false,
    tcp_no_delay: noDelay,
    max_frame_size: FRAME_SIZE,
    ...(ca && { transport: 'tls', ca, servername: 'localhost' }),
  });
  await once(connection, 'connection_open');
  return {
    async openSession() {
      const session = connection.create_session();
      session.begin();
      await once(session, 'session_open');
      return adapt(session);
    },
    close() {
      connection.close();
      return once(connection, 'connection_close');
    },
  };
}

const accept = ({ delivery }) => delivery.accept();

const adapt = (session) => {
  const openReceiver = ({ queue, window }) =>
    session.open_receiver({ source: `/queues/${queue}`, credit_window: window, autoaccept: false });
  return {
    async publisher({ queue, exchange }) {
      const sender = session.open_sender({ target: exchange ? {} : `/queues/${queue}` });
      sender.on('accepted', ({ delivery }) => delivery.resolve());
      await once(sender, 'sendable');
      return (message) =>
        new Promise((resolve) => {
          sender.send(toRhea(message, exchange && `/exchanges/${exchange}/${message.key}`)).resolve = resolve;
        });
    },
    consume: (spec, handler) =>
      once(openReceiver(spec).on('message', accepting(spec.style, handler, accept)), 'receiver_open'),
    messages: (spec) => ({ deliveries: contexts(on(openReceiver(spec), 'message')), accept }),
    accept,
  };
};

/** `events.on` yields each event's arguments as an array. */
const contexts = (events) => ({
  [Symbol.asyncIterator]: () => ({ next: () => events.next().then(({ value, done }) => ({ value: value[0], done })) }),
});
