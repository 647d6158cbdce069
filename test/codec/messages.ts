/** What a user's message should be on the wire, said once more in the general codec's terms. */
import { wire } from '../../src/codec.js';

export function propertiesOf({ body: _body, durable = true, ttl, ...named }) {
  return { ...named, deliveryMode: durable ? 2 : 1, expiration: ttl?.toString() };
}

export function sectionsOf(message, to?) {
  const { durable = true, priority, ttl, subject, replyTo, contentType, contentEncoding } = message;
  const id = (value) => (typeof value === 'number' || typeof value === 'bigint' ? wire.ulong(value) : value);
  const properties = {
    ...{ messageId: id(message.messageId), correlationId: id(message.correlationId) },
    ...{ to, subject, replyTo, contentType, contentEncoding },
    userId: message.userId === undefined ? undefined : Buffer.from(message.userId),
    absoluteExpiryTime: message.expiresAt,
    creationTime: message.timestamp,
    groupId: message.groupId,
    groupSequence: message.groupSequence,
    replyToGroupId: message.replyToGroupId,
  };
  const section = (kind, value) => (value === undefined ? [] : [{ kind, value }]);
  return [
    { kind: 'header', durable, priority, ttl },
    ...section('delivery-annotations', message.deliveryAnnotations),
    ...section('message-annotations', message.annotations),
    ...(Object.values(properties).some((value) => value !== undefined) ? [{ kind: 'properties', ...properties }] : []),
    ...section('application-properties', message.headers),
    ...(message.data ?? [message.body]).flatMap((bytes) =>
      section('data', bytes === undefined ? bytes : Buffer.from(bytes)),
    ),
    ...(message.sequence ?? []).flatMap((list) => section('amqp-sequence', list)),
    ...section('amqp-value', message.value),
    ...section('footer', message.footer),
  ];
}
