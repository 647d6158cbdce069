import type { Protocol } from '../codec/message.js';
import { redirected } from '../connection/amqp10/redirect.js';
import type { ConnectionState, Recovery } from '../connection/connect-options.js';
import { type Dial, type Dialled, dial } from '../connection/dial.js';
import { recoveryOf, type Settings, settingsFor, timeoutOf } from '../connection/options.js';
import type { WireConnection, WireEvents } from '../connection/wire-connection.js';
import type { BrokerInfo, Dialect } from '../dialects/dialect.js';
import type { QueueType, Topology } from '../dialects/topology.js';
import type { Source } from '../session/endpoints.js';
import type { Lost } from '../session/links.js';
import { type AmqpError, causedBy, closedError, invalidArgument } from '../support/errors.js';
import { checkRange, checkTypes } from '../support/options.js';
import { onAbort } from '../support/signal.js';
import { MAX_TIMER, noop } from '../support/waiting.js';
import type { Connection, ConnectOptions, Problem } from './api/connection.js';
import type { ConnectionEvent } from './api/diagnostics.js';
import type { SessionOptions } from './api/session.js';
import { connectionChannel } from './diagnostics.js';
import { EndedLinks } from './health.js';
import type { SessionHost } from './host.js';
import { runOnConnect } from './on-connect.js';
import { CredentialSource } from './recovery/credentials.js';
import { Lifecycle } from './recovery/lifecycle.js';
import { Restoration } from './recovery/restoration.js';
import { TopologyRecord } from './recovery/topology-record.js';
import { ClientSession } from './session.js';
import { shutDown } from './shutdown.js';

/** How long a URL that has refused us is left alone while the others are tried. */
const REST_MILLIS = 60_000;

/** Keeps a connection up over a list of URLs, and holds the sessions that outlive each socket. */
export class Supervisor implements SessionHost {
  readonly handle: Connection;
  readonly timeout: number;
  readonly recovery: Recovery | undefined;
  readonly record = new TopologyRecord();
  readonly endedLinks = new EndedLinks();
  readonly lifecycle: Lifecycle<WireConnection>;
  readonly credentials: CredentialSource;
  /** The latest connection to have opened. */
  wire!: WireConnection;
  readonly #options: ConnectOptions;
  readonly #candidates: Settings[];
  private readonly sessions = new Set<ClientSession>();
  readonly #refusedAt = new Map<Settings, number>();
  /** Where the broker sent us when it closed the last connection. It is tried once, before the URLs. */
  #redirect: Settings | undefined = undefined;
  /** Declares things again on the live connection. */
  private restoration: Restoration | undefined = undefined;
  /** `onStateChange` is not told of the first opening, which `connect` itself announces. */
  private hasAnnounced = false;

  constructor(handle: Connection, urls: readonly string[], options: ConnectOptions) {
    if (urls.length === 0) throw invalidArgument('the list of broker URLs is empty', 'connection');
    this.#options = options;
    this.handle = handle;
    this.#candidates = urls.map((url) => settingsFor(url, options));
    checkTypes(options, 'function', ['onConnect'], 'connection');
    this.timeout = timeoutOf(options);
    this.recovery = recoveryOf(options);
    this.credentials = new CredentialSource(options.credentials, (error) => this.report(error));
    this.lifecycle = new Lifecycle(
      {
        scope: 'connection',
        open: (lost, signal) => this.connect(lost, signal),
        discard: (wire) => void wire.close(AbortSignal.abort()),
        opened: (wire) => {
          this.wire = wire;
          this.#refusedAt.clear();
        },
        lost: () => this.stopTending(),
        announceLoss: (error) => {
          this.report(error);
          this.noteRedirect(error);
          if (this.wire.blocked !== undefined) this.announceAlarm(undefined);
        },
        changed: (state, error) => state !== 'flushing' && this.announceState(state as ConnectionState, error),
        refused: (error) => this.report(error),
        gaveUp: (error) => {
          if (this.recovery !== undefined)
            this.report(causedBy(error, error.code, 'connection', 'recovery has stopped'));
          this.stopTending();
          for (const session of this.sessions) void session.end(error);
        },
      },
      this.recovery,
    );
  }

  get protocol(): Protocol {
    return this.wire.protocol;
  }

  get broker(): BrokerInfo {
    return this.wire.broker;
  }

  get dialect(): Dialect {
    return this.wire.dialect;
  }

  get maxMessageSize(): number {
    return this.wire.maxMessageSize;
  }

  /** Those of the publishers and consumers. During a break they would only repeat the connection's. */
  get linkProblems(): Problem[] {
    const sessions = this.lifecycle.current === undefined ? [] : [...this.sessions];
    const links = sessions.flatMap(({ consumers, publishers }) => [...consumers, ...publishers]);
    return [...links.flatMap((link) => link.problem ?? []), ...this.endedLinks.problems];
  }

  async start(): Promise<void> {
    const { signal, waitFor = 0 } = this.#options;
    const wait = { doing: 'connecting', scope: 'connection', signal } as const;
    if (waitFor === 0) return void (await this.lifecycle.start(wait));
    const timeout = waitFor === Infinity ? undefined : checkRange('waitFor', waitFor, 0, MAX_TIMER, 'connection');
    await this.lifecycle.startPatiently({ ...wait, timeout }, this.recovery ?? (recoveryOf({}) as Recovery));
  }

  async openSession(options: SessionOptions = {}): Promise<ClientSession> {
    if (!this.lifecycle.mayOpenMore) throw this.lifecycle.closedError;
    const session = new ClientSession(this, options);
    this.sessions.add(session);
    try {
      await session.open();
      return session;
    } catch (error) {
      this.forget(session);
      throw error;
    }
  }

  async channelSource(signal: AbortSignal): Promise<WireConnection> {
    const wire = await this.lifecycle.get(signal);
    for (const session of wire.channelsFree > 1 ? [] : [...this.sessions]) {
      if (wire.channelsFree > 1) break;
      const shrinking = session.shrink();
      if (shrinking !== undefined) await shrinking;
    }
    return wire;
  }

  async administer<T>(task: (topology: Topology) => Promise<T>, signal: AbortSignal): Promise<T> {
    return (await this.lifecycle.get(signal)).administer(task, signal);
  }

  async queueType(source: Source, signal: AbortSignal): Promise<QueueType | undefined> {
    return (await this.channelSource(signal)).queueType(source);
  }

  async restoreTemporary(queue: string): Promise<void> {
    if (this.record.isTemporary(queue)) await this.restoration?.run(this.record.replay({ consumerOf: queue }));
  }

  async awaitQueue(queue: string, signal: AbortSignal): Promise<void> {
    const { dialect, administrator } = await this.lifecycle.get(signal);
    if (!dialect.waitsForDownQueues) return;
    const probe = administrator.runOrStandAside(
      (topology) => topology.checkQueue(this.record.currentName(queue)),
      signal,
    );
    await probe.catch((error: AmqpError) => {
      // Any quick answer is for the consumer to get by itself.
      if (error.retryable && error.code !== 'RESOURCE_LOCKED') throw error;
    });
  }

  forget(session: ClientSession): void {
    this.sessions.delete(session);
    if (!this.lifecycle.isClosed) this.record.sessionClosed(session);
  }

  report(error: AmqpError): void {
    try {
      (this.#options.onError ?? process.emitWarning)(error);
    } catch (thrown) {
      process.emitWarning(causedBy(thrown, 'HANDLER_FAILED', 'connection', 'onError threw'));
    }
  }

  async close(deadline: AbortSignal): Promise<void> {
    if (this.lifecycle.isClosed) return;
    await shutDown(this.lifecycle, () => [...this.sessions], deadline);
    await this.lifecycle.current?.close(deadline);
    void this.lifecycle.end(undefined)?.close(deadline);
    this.stopTending();
  }

  /** Tries each URL once, from the one after the last in use. */
  private async connect(lost: Lost, signal: AbortSignal): Promise<WireConnection> {
    const first = this.#candidates.indexOf(this.wire?.settings) + 1;
    const inTurn = [...this.#candidates.slice(first), ...this.#candidates.slice(0, first)];
    if (this.#redirect !== undefined) inTurn.unshift(this.#redirect);
    this.#redirect = undefined;
    const refusals = new Map<Settings, AmqpError>();
    let outage: AmqpError | undefined;
    for (const settings of inTurn) {
      if (signal.aborted) break;
      if (Date.now() - (this.#refusedAt.get(settings) ?? -Infinity) < REST_MILLIS) continue;
      try {
        return await this.prepare(await this.dial(settings, lost, signal), signal);
      } catch (error) {
        if ((error as AmqpError).retryable) outage = error as AmqpError;
        else refusals.set(settings, error as AmqpError);
      }
    }
    // A refusal says more than a dead node does, but must not end recovery while another node may come back.
    if (outage === undefined || this.wire === undefined || signal.aborted) {
      this.#refusedAt.clear();
      throw [...refusals.values()][0] ?? outage ?? closedError('connection');
    }
    for (const [settings, refusal] of refusals) {
      this.#refusedAt.set(settings, Date.now());
      this.report(refusal);
    }
    throw outage;
  }

  private async dial(settings: Settings, lost: Lost, signal: AbortSignal): Promise<Dialled> {
    const { trace } = this.#options;
    let onLost: Lost = noop;
    const events: WireEvents = {
      lost: (error) => onLost(error),
      blocked: (reason) => this.announceAlarm(reason),
      trace: trace && ((event) => this.guard('trace', () => trace(event))),
    };
    const protocol = this.wire?.protocol ?? this.#options.protocol;
    const credentials: Dial['credentials'] = (of) => this.credentials.fetch(of);
    const dialled = await dial(settings, { protocol, dialect: this.wire?.dialect, events, credentials }, signal);
    onLost = lost;
    if (!dialled.wire.isOpen) throw dialled.wire.failure;
    return dialled;
  }

  private async prepare({ wire, credentials }: Dialled, signal: AbortSignal): Promise<WireConnection> {
    const { onConnect } = this.#options;
    if (onConnect !== undefined) await runOnConnect(onConnect, wire, this, signal);
    this.credentials.keepFresh(wire, credentials);
    if (this.recovery === undefined) return wire;
    this.restoration?.stop();
    this.restoration = new Restoration(wire, this.recovery, (error) => this.report(error));
    if (this.wire !== undefined) {
      const unwatch = onAbort(signal, () => void wire.close(signal));
      await this.restoration.run(this.record.replay('connection')).finally(unwatch);
    }
    return wire;
  }

  private noteRedirect(loss: AmqpError): void {
    try {
      this.#redirect = redirected(this.wire.settings, loss);
    } catch (refusal) {
      this.report(refusal as AmqpError);
    }
  }

  private stopTending(): void {
    this.credentials.stop();
    this.restoration?.stop();
  }

  private announce(event: ConnectionEvent['event'], error?: AmqpError): void {
    connectionChannel.publish({ connection: this.handle, event, error } satisfies ConnectionEvent);
  }

  private announceState(state: ConnectionState, error: AmqpError | undefined): void {
    // A first dial that fails leaves no connection to speak of.
    if (this.wire === undefined) return;
    this.announce(state, error);
    if (this.hasAnnounced) this.guard('onStateChange', () => this.#options.onStateChange?.(state, error));
    this.hasAnnounced = true;
  }

  private announceAlarm(reason: string | undefined): void {
    this.announce(reason === undefined ? 'unblocked' : 'blocked');
    this.guard('onBlocked', () => this.#options.onBlocked?.(reason));
  }

  private guard(name: string, callback: () => void): void {
    try {
      callback();
    } catch (thrown) {
      this.report(causedBy(thrown, 'HANDLER_FAILED', 'connection', `${name} threw`));
    }
  }
}
