import { type AmqpError, causedBy, invalidArgument } from '../support/errors.js';
import { Clock } from './clock.js';
import { argumentsOf } from './conversion.js';
import type { Definitions } from './definitions.js';
import { Memory } from './memory.js';
import { Permissions, Users } from './users.js';
import { type Client, VirtualHost } from './virtual-host.js';

/** All that one broker's connections share. It starts out as the definitions say. */
export class BrokerState {
  readonly clock = new Clock();
  readonly memory: Memory;
  readonly users: Users;
  readonly vhosts = new Map<string, VirtualHost>();

  constructor(memoryLimit: number, definitions: Definitions) {
    this.memory = new Memory(memoryLimit);
    this.users = new Users(definitions);
    for (const { name, defaultQueueType } of definitions.vhosts) {
      const policies = definitions.policies.filter(({ vhost }) => vhost === name);
      this.vhosts.set(name, new VirtualHost(name, this.memory, this.clock, policies, defaultQueueType));
    }
    try {
      this.declare(definitions);
    } catch (error) {
      this.clear();
      throw causedBy(error, 'INVALID_ARGUMENT', 'connection', 'the definitions cannot be loaded');
    }
  }

  /** Deletes every queue, and with them every timer. */
  clear(): void {
    for (const vhost of this.vhosts.values()) for (const queue of vhost.queues.values()) vhost.dropQueue(queue);
  }

  private declare({ exchanges, queues, bindings, policies, permissions = [] }: Definitions): void {
    const stray = [...exchanges, ...queues, ...bindings, ...policies, ...permissions].find(
      ({ vhost }) => !this.vhosts.has(vhost),
    );
    if (stray !== undefined) throw unlisted(stray.vhost);
    const client: Client = { permissions: new Permissions('/') };
    const at = (name: string): VirtualHost => this.vhosts.get(name) as VirtualHost;
    // RabbitMQ skips the names that are its own, which some exports hold.
    const isDeclarable = ({ name }: { name: string }): boolean => name !== '' && !name.startsWith('amq.');
    for (const { name, vhost, auto_delete, arguments: table, ...spec } of exchanges.filter(isDeclarable)) {
      at(vhost).declareExchange(name, { ...spec, autoDelete: auto_delete, arguments: argumentsOf(table) }, client);
    }
    for (const { name, vhost, durable, auto_delete, arguments: table } of queues.filter(isDeclarable)) {
      at(vhost).declareQueue(
        name,
        { durable, exclusive: false, autoDelete: auto_delete, arguments: argumentsOf(table) },
        client,
      );
    }
    for (const { vhost, source, destination, destination_type: to, routing_key: key, arguments: table } of bindings) {
      at(vhost).bind({ source, to, destination, key, arguments: argumentsOf(table) }, client);
    }
  }
}

function unlisted(vhost: string): AmqpError {
  return invalidArgument(`they use the vhost '${vhost}', which is not listed in "vhosts"`, 'connection');
}
