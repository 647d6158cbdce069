// The queues of one round on each broker, and the witness that looks into them.
//
// A stage has `queues`, each with its rules; `faults` that only this broker has; endpoints that the broker refuses; and a
// `sink` for what handlers send on. `found` hears of dead letters as they come, and after `collect` of all that is left.
import { setTimeout as delay } from 'node:timers/promises';
import { artemis, uniqueName } from '../../support/brokers.js';
import { artemisWitness, rabbitWitness } from '../../support/witness.js';
import { fingerprint } from './journal.js';

const SINGLE = { 'x-single-active-consumer': true };
const RABBIT_QUEUES = [
  { label: 'classic', type: 'classic' },
  { label: 'quorum', type: 'quorum' },
  { label: 'limit-2', type: 'quorum', table: { 'x-delivery-limit': 2 }, deliveryLimit: 2 },
  { label: 'limit-8', type: 'quorum', table: { 'x-delivery-limit': 8 }, deliveryLimit: 8 },
  { label: 'drop-head', type: 'classic', table: { 'x-max-length': 25 }, dropsHead: true },
  { label: 'reject-publish', type: 'quorum', table: { 'x-max-length': 25, 'x-overflow': 'reject-publish' } },
  { label: 'single-classic', type: 'classic', table: SINGLE, ordered: true },
  { label: 'single-quorum', type: 'quorum', table: SINGLE, ordered: true },
];

export async function rabbitStage(found) {
  const witness = await rabbitWitness();
  const login = await witness.login();
  const listen = (queue, isDead) => {
    const onMessage = ({ fields, properties, content }) => {
      const print = fingerprint({ ...properties, durable: properties.deliveryMode === 2, body: content });
      const place = isDead ? `dead (${properties.headers['x-first-death-reason']})` : 'left';
      found({ id: properties.messageId, place, key: fields.routingKey, print });
    };
    // A deleted queue ends its consumer with null.
    return witness.channel.consume(queue, (message) => message && onMessage(message), { noAck: true });
  };

  const queues = [];
  for (const { type, table, ...rules } of RABBIT_QUEUES) {
    const { exchange, queue, deadExchange, dead } = await witness.deadLettering(type, table);
    await listen(dead, true);
    // Over 0-9-1 a queue passes to the next consumer in order only if the client has declared it, and so knows its kind.
    const declaration = rules.ordered && { type, arguments: { ...table, 'x-dead-letter-exchange': deadExchange } };
    queues.push({ ...rules, target: { exchange }, source: { queue }, declaration });
  }

  return {
    url: login.url,
    hasKeys: true,
    queues,
    sink: { queue: await witness.queue('classic', { 'x-max-length': 1 }) },
    refusedTarget: { exchange: uniqueName('missing'), key: 'any' },
    refusedConsumer: [{ queue: uniqueName('missing') }, {}],
    faults: {
      async revokePermissions(proxy, { millis }) {
        await login.permit({ configure: '^$', write: '^$', read: '^$' });
        proxy.cut();
        await delay(millis);
        await login.permit();
      },
      // The broker closes the user's connections itself.
      async deleteUser(_proxy, { millis }) {
        await login.remove();
        await delay(millis);
        await login.create();
      },
    },
    collect: () => Promise.all(queues.map(({ source }) => listen(source.queue, false))),
    close: witness.close,
  };
}

export async function artemisStage(found) {
  const witness = await artemisWitness();
  const listen = (address, place, selector?) => {
    const onMessage = (message) => {
      const { message_id: id, content_type: contentType, application_properties: headers, durable } = message;
      found({ id, place, print: fingerprint({ contentType, headers, durable, body: message.body.content }) });
    };
    return witness.listen(address, onMessage, selector);
  };

  const declare = async (rules, settings = {}) => {
    const queue = await witness.queue(settings);
    return { ...rules, target: { queue }, source: { queue } };
  };
  const queues = [
    await declare({ label: 'anycast' }),
    await declare({ label: 'exclusive', ordered: true }, { exclusive: true }),
    await declare({ label: 'other-name' }, { address: uniqueName('address') }),
  ];
  // Every test's dead letters share one queue.
  const headers = { stage: uniqueName('stage') };
  await listen('DLQ', 'dead', `stage = '${headers.stage}'`);

  return {
    url: artemis.url,
    headers,
    queues,
    sink: { queue: await witness.queue({ 'ring-size': 1 }) },
    refusedConsumer: [queues[0].source, { filter: { selector: 'not a ( selector' } }],
    faults: {},
    collect: () => Promise.all(queues.map(({ source }) => listen(source.queue, 'left'))),
    close: witness.close,
  };
}
