import { checkTable } from '../codec/checks.js';
import { type Table, withWireTypes } from '../codec/values.js';
import type {
  BindingSpec,
  DeleteOptions,
  ExchangeBinding,
  ExchangeOptions,
  QueueBinding,
  QueueInfo,
  QueueOptions,
  QueueType,
  Topology,
} from '../dialects/topology.js';
import { invalidArgument } from '../support/errors.js';
import { checkChoice, checkKeys, checkName } from '../support/options.js';
import type { CallOptions } from './api/common.js';
import type { SessionHost } from './host.js';
import { queueRuleNames, withRules } from './queue-rules.js';

function named(kind: 'queue' | 'exchange', name: unknown): string {
  if (checkName(`the ${kind}'s name`, name, 'session') === '')
    throw invalidArgument(`the ${kind} has no name`, 'session');
  return name as string;
}

/** A copy, since it is kept for declaring again after a break. */
function copyOf(table: Table | undefined): Table {
  return withWireTypes(checkTable(table ?? {}));
}

function queueBinding(binding: QueueBinding): BindingSpec {
  checkKeys('a binding', binding, ['queue', 'exchange', 'key', 'arguments'], 'session');
  return bindingSpec(binding.exchange, 'queue', binding.queue, binding);
}

function exchangeBinding(binding: ExchangeBinding): BindingSpec {
  checkKeys('a binding', binding, ['source', 'destination', 'key', 'arguments'], 'session');
  return bindingSpec(binding.source, 'exchange', binding.destination, binding);
}

function bindingSpec(
  source: string,
  to: BindingSpec['to'],
  destination: string,
  rest: Pick<QueueBinding, 'key' | 'arguments'>,
): BindingSpec {
  const key = checkName("the binding's key", rest.key ?? '', 'session');
  return {
    source: named('exchange', source),
    to,
    destination: named(to, destination),
    key,
    arguments: copyOf(rest.arguments),
  };
}

/** The part of a session that declares things, and notes them down for recovery. */
export abstract class TopologyCalls {
  protected readonly host: SessionHost;

  constructor(host: SessionHost) {
    this.host = host;
  }

  /** Runs `work` under the timeout and the caller's signal. The signal that it is given fires on either. */
  protected abstract call<T>(
    doing: string,
    options: CallOptions,
    work: (signal: AbortSignal) => Promise<T>,
  ): Promise<T>;

  async declareQueue(name = '', options: QueueOptions & CallOptions = {}): Promise<QueueInfo> {
    const known = ['type', 'durable', 'exclusive', 'autoDelete', ...queueRuleNames, 'arguments', 'signal'];
    checkKeys('queue options', options, known, 'session');
    checkName("the queue's name", name, 'session');
    const { type, exclusive = false, durable = !exclusive, autoDelete = false } = options;
    const spec = { durable, exclusive, autoDelete, arguments: withRules(copyOf(options.arguments), options) };
    if (type !== undefined) {
      spec.arguments['x-queue-type'] = checkChoice('type', type, ['classic', 'quorum', 'stream'], 'session');
    }
    const { record } = this.host;
    return this.administer('declaring a queue', options, async (topology) => {
      const info = await topology.declareQueue(record.currentName(name), spec);
      record.queueDeclared(name || info.name, spec, name === '', this);
      return info;
    });
  }

  checkQueue(name: string, options: CallOptions = {}): Promise<QueueInfo> {
    return this.administer('checking a queue', options, (topology) => topology.checkQueue(this.current(name)));
  }

  queueType(name: string, options: CallOptions = {}): Promise<QueueType | undefined> {
    return this.call("asking a queue's type", options, (signal) =>
      this.host.queueType({ queue: this.current(name) }, signal),
    );
  }

  purgeQueue(name: string, options: CallOptions = {}): Promise<number> {
    return this.administer('purging a queue', options, (topology) => topology.purgeQueue(this.current(name)));
  }

  async deleteQueue(name: string, options: DeleteOptions & CallOptions = {}): Promise<number> {
    checkKeys('delete options', options, ['ifUnused', 'ifEmpty', 'signal'], 'session');
    return this.administer('deleting a queue', options, async (topology) => {
      const count = await topology.deleteQueue(this.current(name), options);
      this.host.record.queueDeleted(name);
      return count;
    });
  }

  async declareExchange(name: string, options: ExchangeOptions & CallOptions = {}): Promise<void> {
    checkKeys(
      'exchange options',
      options,
      ['type', 'durable', 'autoDelete', 'internal', 'arguments', 'signal'],
      'session',
    );
    const { type = 'direct', durable = true, autoDelete = false, internal = false } = options;
    const spec = { type, durable, autoDelete, internal, arguments: copyOf(options.arguments) };
    return this.administer('declaring an exchange', options, async (topology) => {
      await topology.declareExchange(named('exchange', name), spec);
      this.host.record.exchangeDeclared(name, spec, this);
    });
  }

  checkExchange(name: string, options: CallOptions = {}): Promise<void> {
    return this.administer('checking an exchange', options, (topology) =>
      topology.checkExchange(named('exchange', name)),
    );
  }

  async deleteExchange(name: string, options: Pick<DeleteOptions, 'ifUnused'> & CallOptions = {}): Promise<void> {
    checkKeys('delete options', options, ['ifUnused', 'signal'], 'session');
    return this.administer('deleting an exchange', options, async (topology) => {
      await topology.deleteExchange(named('exchange', name), options);
      this.host.record.exchangeDeleted(name);
    });
  }

  async bindQueue(binding: QueueBinding, options: CallOptions = {}): Promise<void> {
    return this.bind(queueBinding(binding), options);
  }

  async unbindQueue(binding: QueueBinding, options: CallOptions = {}): Promise<void> {
    return this.unbind(queueBinding(binding), options);
  }

  async bindExchange(binding: ExchangeBinding, options: CallOptions = {}): Promise<void> {
    return this.bind(exchangeBinding(binding), options);
  }

  async unbindExchange(binding: ExchangeBinding, options: CallOptions = {}): Promise<void> {
    return this.unbind(exchangeBinding(binding), options);
  }

  /** The name that a queue has on the broker now. */
  protected current(queue: string): string {
    return this.host.record.currentName(named('queue', queue));
  }

  private bind(spec: BindingSpec, options: CallOptions): Promise<void> {
    return this.administer('binding', options, async (topology) => {
      await topology.bind(this.host.record.current(spec));
      this.host.record.bound(spec, this);
    });
  }

  private unbind(spec: BindingSpec, options: CallOptions): Promise<void> {
    return this.administer('unbinding', options, async (topology) => {
      await topology.unbind(this.host.record.current(spec));
      this.host.record.unbound(spec);
    });
  }

  private administer<T>(doing: string, options: CallOptions, task: (topology: Topology) => Promise<T>): Promise<T> {
    return this.call(doing, options, (signal) => this.host.administer(task, signal));
  }
}
