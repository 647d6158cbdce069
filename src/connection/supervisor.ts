import type { Protocol } from '../codec/message.js';
import { type AmqpError, causedBy, closedError, invalidArgument } from '../errors.js';
import type { BrokerInfo } from '../session/carrier.js';
import type { Recovery, SessionHost } from '../session/host.js';
import type { ProtocolSession } from '../session/links.js';
import { Session, type SessionOptions } from '../session/session.js';
import { Keeper, type Lost } from '../session/support/keeper.js';
import { onAbort, type Signal } from '../session/support/signal.js';
import { noop, Pending } from '../session/support/waiting.js';
import type { Topology } from '../session/topology.js';
import { type Loss, TopologyRecord } from '../session/topology-record.js';
import { CredentialSource } from './credentials.js';
import { type Dialled, dial } from './dial.js';
import { blameStall } from './heartbeat.js';
import {
  type ConnectionState,
  type ConnectOptions,
  recoveryOf,
  type Settings,
  settingsFor,
  timeoutOf,
} from './options.js';
import { Restoration } from './restore.js';
import type { WireConnection, WireEvents } from './wire-connection.js';

/** How long a URL that has refused us is left alone while the others are tried. */
const REST_MILLIS = 60_000;

/** Keeps a connection up over a list of URLs, and holds the sessions that outlive each socket. */
export class Supervisor implements SessionHost {
  readonly timeout: number;
  readonly recovery: Recovery | undefined;
  readonly record = new TopologyRecord();
  readonly keeper: Keeper<WireConnection>;
  readonly credentials: CredentialSource;
  readonly ended = new Pending<AmqpError | undefined>();
  state: ConnectionState = 'open';
  lastError: AmqpError | undefined = undefined;
  /** The latest connection to have opened. */
  wire!: WireConnection;
  readonly #options: ConnectOptions;
  readonly #candidates: Settings[];
  private readonly sessions = new Set<Session>();
  private readonly announce: (what: ConnectionState | 'blocked' | 'unblocked', error?: AmqpError) => void;
  readonly #refusedAt = new Map<Settings, number>();
  private readonly restorations = new Set<Restoration>();

  constructor(urls: readonly string[], options: ConnectOptions, announce: Supervisor['announce']) {
    if (urls.length === 0) throw invalidArgument('the list of broker URLs is empty', 'connection');
    this.#options = options;
    this.announce = announce;
    this.#candidates = urls.map((url) => settingsFor(url, options));
    this.timeout = timeoutOf(options);
    this.recovery = recoveryOf(options);
    this.credentials = new CredentialSource(options.credentials, (error) => this.report(error));
    this.keeper = new Keeper(
      {
        scope: 'connection',
        open: (lost, signal) => this.connect(lost, signal),
        discard: (wire) => void wire.close(AbortSignal.abort()),
        opened: (wire) => this.adopt(wire),
        lost: (error) => this.broke(error),
        retrying: (error) => {
          this.lastError = error;
          if (!error.retryable) this.report(error);
        },
        gaveUp: (error) => {
          if (this.recovery !== undefined)
            this.report(causedBy(error, error.code, 'connection', 'recovery has stopped'));
          this.end(error);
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

  get isRestoring(): boolean {
    return [...this.restorations].some((restoration) => restoration.isUnfinished);
  }

  get owesRestoration(): boolean {
    return [...this.sessions].some((session) => session.owesRestoration);
  }

  async start(): Promise<void> {
    await this.keeper.start({ doing: 'connecting', scope: 'connection', signal: this.#options.signal });
  }

  async openSession(options: SessionOptions = {}): Promise<Session> {
    if (this.state === 'closed') throw this.lastError ?? closedError('connection');
    const session = new Session(this, options);
    this.sessions.add(session);
    try {
      await session.open();
      return session;
    } catch (error) {
      this.forget(session);
      throw error;
    }
  }

  async openProtocolSession(lost: Lost, signal: Signal): Promise<ProtocolSession> {
    return (await this.keeper.get(signal)).openSession(lost);
  }

  async administer<T>(task: (topology: Topology) => Promise<T>, signal: Signal): Promise<T> {
    return (await this.keeper.get(signal)).administer(task, signal);
  }

  async restoreAutoDeleted(): Promise<void> {
    const wire = this.keeper.current;
    if (wire !== undefined) await this.restore(wire, 'consumer');
  }

  async probeQueue(queue: string, signal: Signal): Promise<void> {
    const { broker, administrator } = await this.keeper.get(signal);
    if (broker.kind !== 'rabbitmq') return;
    const probe = administrator.runOrStandAside(
      (topology) => topology.checkQueue(this.record.currentName(queue)),
      signal,
    );
    await probe.catch((error: AmqpError) => {
      // Any quick answer is for the consumer to get by itself.
      if (error.retryable && error.code !== 'RESOURCE_LOCKED') throw error;
    });
  }

  forget(session: Session): void {
    this.sessions.delete(session);
    if (this.state !== 'closed') this.record.sessionClosed(session);
  }

  report(error: AmqpError): void {
    try {
      (this.#options.onError ?? process.emitWarning)(error);
    } catch (thrown) {
      process.emitWarning(causedBy(thrown, 'HANDLER_FAILED', 'connection', 'onError threw'));
    }
  }

  /** Handlers on any session may publish on any other, so all consumers finish before any publisher does. */
  async close(deadline: Signal): Promise<void> {
    if (this.state === 'closed') return;
    this.setState('closing');
    await Promise.all([...this.sessions].map((session) => session.finishConsuming(deadline)));
    await Promise.all([...this.sessions].map((session) => session.finishPublishing(deadline)));
    const wire = this.keeper.current;
    for (const session of this.sessions) void session.end(undefined);
    this.keeper.stop(closedError('connection'));
    await wire?.close(deadline);
    this.end(undefined);
  }

  /** Tries each URL once, from the one after the last in use. */
  private async connect(lost: Lost, signal: Signal): Promise<WireConnection> {
    const first = this.#candidates.indexOf(this.wire?.settings) + 1;
    const inTurn = [...this.#candidates.slice(first), ...this.#candidates.slice(0, first)];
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

  private async dial(settings: Settings, lost: Lost, signal: Signal): Promise<Dialled> {
    const { trace } = this.#options;
    let onLost: Lost = noop;
    const events: WireEvents = {
      lost: (error) => onLost(blameStall(error)),
      blocked: (reason) => this.announceAlarm(reason),
      trace: trace && ((event) => this.guard('trace', () => trace(event))),
    };
    const protocol = this.wire?.protocol ?? this.#options.protocol;
    const dialled = await dial(settings, { protocol, events, credentials: (of) => this.credentials.fetch(of) }, signal);
    onLost = lost;
    if (!dialled.wire.isOpen) throw dialled.wire.failure;
    return dialled;
  }

  private async prepare({ wire, credentials }: Dialled, signal: Signal): Promise<WireConnection> {
    this.credentials.keepFresh(wire, credentials);
    if (this.wire !== undefined) {
      const unwatch = onAbort(signal, () => void wire.close(signal));
      await this.restore(wire, 'connection').finally(unwatch);
    }
    return wire;
  }

  private async restore(wire: WireConnection, loss: Loss): Promise<void> {
    if (this.recovery === undefined) return;
    for (const earlier of this.restorations) if (!earlier.isUnfinished) this.restorations.delete(earlier);
    const restoration = new Restoration(wire, this.record.replay(loss), this.recovery, (error) => this.report(error));
    this.restorations.add(restoration);
    await restoration.start();
  }

  private stopTending(): void {
    this.credentials.stop();
    for (const restoration of this.restorations) restoration.stop();
    this.restorations.clear();
  }

  private adopt(wire: WireConnection): void {
    const isFirst = this.wire === undefined;
    this.wire = wire;
    this.lastError = undefined;
    this.#refusedAt.clear();
    if (isFirst) this.announce('open');
    else if (this.state === 'recovering') this.setState('open');
  }

  private broke(error: AmqpError): void {
    this.lastError = error;
    this.stopTending();
    // The user's callbacks wait until every session and link has heard of the break.
    const wasBlocked = this.wire.blocked !== undefined;
    if (this.state === 'open' && this.recovery !== undefined) this.setState('recovering', error);
    queueMicrotask(() => {
      this.report(error);
      if (wasBlocked) this.announceAlarm(undefined);
    });
  }

  private end(reason: AmqpError | undefined): void {
    if (this.state === 'closed') return;
    this.lastError = reason;
    this.setState('closed', reason);
    this.stopTending();
    // The links hear of a break from the socket first, so that their errors name it.
    queueMicrotask(() => {
      for (const session of this.sessions) void session.end(reason);
    });
    this.ended.resolve(reason);
  }

  private setState(state: ConnectionState, error?: AmqpError): void {
    this.state = state;
    queueMicrotask(() => {
      this.announce(state, error);
      this.guard('onStateChange', () => this.#options.onStateChange?.(state, error));
    });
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
