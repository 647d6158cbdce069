import { amqp091 } from '../../src/codec.js';
import { ScriptedPeer } from './scripted-peer.js';

export class Peer091 extends ScriptedPeer {
  frameSize = 131_072;
  /** By channel: how many messages have been published and delivered on it, and the latest consumer. */
  #channels = new Map();
  /** By method: the channel that it last came on, which shows where the client has put a link. */
  #latest = {};
  #sendingChannels = new WeakMap();

  constructor() {
    super('0-9-1');
  }

  arrived(frame) {
    if (frame.kind === 'channel.open') this.#channels.set(frame.channel, { published: 0, delivered: 0 });
    this.#latest[frame.kind] = frame.channel;
    const channel = this.#channels.get(frame.channel);
    if (frame.kind === 'basic.consume') channel.consumerTag = frame.consumerTag;
    super.arrived(frame.kind === 'basic.publish' ? { ...frame, id: ++channel.published } : frame);
  }

  send(channel, kind, fields = {}) {
    this.write(amqp091.encodeFrame({ type: 'method', channel, method: { kind, ...fields } }));
  }

  sendContent(channel, content, properties = {}) {
    const body = Buffer.from(content);
    this.write(amqp091.encodeFrame({ type: 'header', channel, bodySize: body.length, properties }));
    for (let at = 0; at < body.length; at += this.frameSize - 8) {
      this.write(amqp091.encodeFrame({ type: 'body', channel, payload: body.subarray(at, at + this.frameSize - 8) }));
    }
  }

  heartbeat() {
    this.write(amqp091.encodeFrame({ type: 'heartbeat', channel: 0 }));
  }

  /** The handshake, cut at each point where the client waits for us. */
  handshakeSteps({ properties: serverProperties, ...offer } = {}) {
    return [
      async () => {
        await this.expect('protocol-header', { bytes: amqp091.PROTOCOL_HEADER });
        this.send(0, 'connection.start', { versionMinor: 9, serverProperties, mechanisms: 'PLAIN', locales: 'en_US' });
      },
      async () => {
        await this.expect('connection.start-ok');
        this.send(0, 'connection.tune', { channelMax: 2047, frameMax: this.frameSize, heartbeat: 60, ...offer });
      },
      async () => {
        this.agreed = await this.expect('connection.tune-ok');
        this.frameSize = this.agreed.frameMax;
        await this.expect('connection.open');
        this.send(0, 'connection.open-ok');
      },
    ];
  }

  answer({ kind, channel, ...fields }) {
    if (!(`${kind}-ok` in amqp091.methods)) return false;
    this.send(channel, `${kind}-ok`, fields);
    return true;
  }

  closeConnection() {
    this.send(0, 'connection.close', { replyCode: 320, replyText: 'going down' });
  }

  closeSession({ channel }) {
    this.send(channel, 'channel.close', { replyCode: 403, replyText: 'no more' });
  }

  /** A publisher, with the peer's side of it. */
  async publisher(session, options = {}, target = { queue: 'q' }) {
    this.#latest = {};
    const publisher = await this.oblige(session.publisher(target, options));
    const opened = this.#latest['confirm.select'] ?? this.#latest['channel.open'];
    const channel = opened ?? this.#sendingChannels.get(session) ?? session.channel;
    this.#sendingChannels.set(session, channel);
    return {
      publisher,
      channel,
      receive: () => this.#receive(channel),
      accept: ({ id }, multiple = false) => this.send(channel, 'basic.ack', { deliveryTag: id, multiple }),
      refuse: ({ id }, multiple = false) => this.send(channel, 'basic.nack', { deliveryTag: id, multiple }),
      sendBack: ({ exchange, routingKey, body, properties }) => {
        this.send(channel, 'basic.return', { replyCode: 312, replyText: 'NO_ROUTE', exchange, routingKey });
        this.sendContent(channel, body, properties);
      },
    };
  }

  /** A consumer, with the peer's side of it. */
  async consumer(session, options = {}, handler?) {
    const { consumer, deliveries } = await this.consume(session, options, handler);
    const channel = this.#latest['basic.consume'];
    const state = this.#channels.get(channel);
    const { consumerTag } = state;
    const announce = (fields = {}) => {
      this.send(channel, 'basic.deliver', { consumerTag, deliveryTag: ++state.delivered, routingKey: 'q', ...fields });
      return state.delivered;
    };
    const deliver = (body, properties = {}) => {
      const id = announce();
      this.sendContent(channel, body, properties);
      return id;
    };
    const kill = () => this.send(channel, 'basic.cancel', { consumerTag, nowait: true });
    return { consumer, deliveries, channel, announce, deliver, kill };
  }

  /** The oldest message that the client has published on the channel, if there is one. */
  #receive(channel) {
    const at = this.frames.findIndex((frame) => frame.channel === channel && frame.kind === 'basic.publish');
    if (at < 0) return undefined;
    const [publish, { bodySize, properties }] = this.frames.splice(at, 2);
    const parts = [];
    for (let size = 0; size < bodySize; size += parts.at(-1).length) parts.push(this.frames.splice(at, 1)[0].payload);
    return { ...publish, properties, parts, body: Buffer.concat(parts) };
  }
}
