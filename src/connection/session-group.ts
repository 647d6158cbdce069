/**
 * The channels, or 1.0 sessions, behind one of the user's sessions.
 *
 * RabbitMQ refuses a send or a consumer by closing the whole channel, which takes back every delivery on it and counts
 * each towards the queue's delivery limit. So the publishers share one channel, and each consumer has its own. The first
 * link takes the channel that was opened with the session. When channel numbers run short, links share after all.
 */

import type { Dialect } from '../dialects/dialect.js';
import { checkSharesPrefetch } from '../session/amqp091/prefetch.js';
import type {
  Channel091Calls,
  IncomingEvents,
  IncomingLink,
  IncomingSpec,
  Lost,
  OutgoingEvents,
  OutgoingLink,
  OutgoingSpec,
  ProtocolSession,
  Transaction,
} from '../session/links.js';
import { collateral } from '../session/refusals.js';
import { type AmqpError, closedError, invalidArgument, unsupported } from '../support/errors.js';
import { noop } from '../support/waiting.js';

export interface ChannelSource {
  readonly dialect: Dialect;
  /** Whether a refusal of one link can end the session that it is on. */
  readonly refusalsEndSessions: boolean;
  readonly channelsInUse: number;
  readonly channelsFree: number;
  openSession(lost: Lost): Promise<ProtocolSession>;
}

type Use = 'send' | 'consume' | 'get';

interface Member {
  readonly opened: Promise<ProtocolSession>;
  session: ProtocolSession | undefined;
  /** How many links of each kind are on it, or on their way. */
  readonly uses: Record<Use, number>;
  /** It holds a link that the broker has refused before, and takes no other. */
  isQuarantine: boolean;
  sharedPrefetch: number;
}

function isUnused({ uses }: Member): boolean {
  return uses.send + uses.consume + uses.get === 0;
}

export class SessionGroup {
  /** Set on a transactional session, whose links must all be on one channel. */
  transaction: Transaction | undefined = undefined;
  private readonly source: ChannelSource;
  private readonly lost: Lost;
  private readonly members = new Set<Member>();
  private readonly leaving = new Set<Promise<void>>();
  private sharedPrefetch: number;
  private hasShrunk = false;
  private failure: AmqpError | undefined = undefined;

  /** `lost` is called when the connection or the last channel is gone. */
  constructor(source: ChannelSource, lost: Lost, sharedPrefetch: number) {
    this.source = source;
    this.lost = lost;
    this.sharedPrefetch = sharedPrefetch;
  }

  /** The number of the oldest channel. */
  get channel(): number | undefined {
    return this.sessions[0]?.channel;
  }

  async open(transactional: boolean): Promise<void> {
    const session = await this.add().opened;
    if (!transactional) return;
    this.transaction = await session.beginTransactions().catch((error) => {
      void this.close();
      throw error;
    });
  }

  openOutgoing(spec: OutgoingSpec, events: OutgoingEvents, wasRefused: boolean): Promise<OutgoingLink> {
    return this.place('send', wasRefused, (session, release) =>
      session.openOutgoing(spec, {
        ...events,
        ended(error, unanswered) {
          events.ended(error, unanswered);
          release();
        },
      }),
    );
  }

  openIncoming(spec: IncomingSpec, events: IncomingEvents, wasRefused: boolean): Promise<IncomingLink> {
    const open = (session: ProtocolSession, release: () => void): Promise<IncomingLink> =>
      session.openIncoming(spec, { ...events, closed: release });
    // RabbitMQ takes a request for a direct reply only on the channel that consumes the replies.
    return 'directReplyTo' in spec.source ? this.place('send', false, open) : this.place('consume', wasRefused, open);
  }

  /** The channel stays, as it may hold what was got. */
  get(queue: string, presettled: boolean, events: IncomingEvents): Promise<void> {
    this.channels('get');
    return this.place('get', false, (session) => (session.only091 as Channel091Calls).get(queue, presettled, events));
  }

  async qos(prefetch: number): Promise<void> {
    this.channels('qos');
    if (prefetch > 0) checkSharesPrefetch(this.source.dialect);
    if (prefetch > 0 && [...this.members].filter(({ uses }) => uses.consume > 0).length > 1) {
      throw invalidArgument('call qos before opening the consumers that are to share the prefetch', 'session');
    }
    const previous = this.sharedPrefetch;
    this.sharedPrefetch = prefetch;
    try {
      for (const member of [...this.members]) {
        if (member.uses.consume > 0 || isUnused(member)) await this.applySharedPrefetch(member);
      }
    } catch (refusal) {
      this.sharedPrefetch = previous;
      throw refusal;
    }
  }

  /** Every channel, for a call that only 0-9-1 has. */
  channels(call: string): Channel091Calls[] {
    return this.sessions.map(({ only091 }) => {
      if (only091 === undefined) throw unsupported(`${call} needs AMQP 0-9-1`, 'session');
      return only091;
    });
  }

  /**
   * Frees a channel number by closing the publishers' channel, if they can join a consumer's. They reopen by themselves,
   * so none may have a send in flight. Returns nothing if there is no such channel.
   */
  shrink(): Promise<void> | undefined {
    const sending = [...this.members].find(({ uses }) => uses.send > 0 && uses.consume + uses.get === 0);
    if (sending?.session === undefined || this.sessions.length < 2) return undefined;
    this.hasShrunk = true;
    return this.remove(sending);
  }

  async close(): Promise<void> {
    this.failure ??= closedError('session');
    for (const member of [...this.members]) void this.remove(member);
    await Promise.all(this.leaving);
  }

  private get sessions(): ProtocolSession[] {
    return [...this.members].flatMap(({ session }) => session ?? []);
  }

  private async place<T>(
    use: Use,
    wasRefused: boolean,
    open: (session: ProtocolSession, release: () => void) => Promise<T>,
  ): Promise<T> {
    if (this.failure !== undefined) throw this.failure;
    const member = this.choose(use, wasRefused);
    let isReleased = false;
    const release = (): void => {
      if (isReleased) return;
      isReleased = true;
      member.uses[use]--;
      if (!isUnused(member)) return;
      member.isQuarantine = false;
      if (this.sessions.some((session) => session !== member.session)) void this.remove(member);
    };
    member.isQuarantine ||= wasRefused && isUnused(member);
    member.uses[use]++;
    try {
      const session = member.session ?? (await member.opened);
      if (use === 'consume' && member.sharedPrefetch !== this.sharedPrefetch) await this.applySharedPrefetch(member);
      return await open(session, release);
    } catch (error) {
      release();
      throw error;
    }
  }

  private choose(use: Use, wasRefused: boolean): Member {
    const members = [...this.members];
    const [oldest] = members as [Member];
    const { refusalsEndSessions, channelsInUse, channelsFree } = this.source;
    if (!refusalsEndSessions || this.transaction !== undefined) return oldest;
    const mustShare = use === 'consume' && this.sharedPrefetch > 0;
    const alike = members.findLast(({ uses, isQuarantine }) => uses[use] > 0 && (mustShare || !isQuarantine));
    // A session's further consumers leave three quarters of the numbers to other sessions.
    const wantsOwn = wasRefused || (use === 'consume' && channelsFree > 3 * channelsInUse);
    if (alike !== undefined && (mustShare || !wantsOwn)) return alike;
    // One number is kept for declarations. A group that has just freed one does not take it back.
    const mayGrow = channelsFree > 1 && !this.hasShrunk;
    return members.find(isUnused) ?? (mayGrow ? this.add() : (alike ?? oldest));
  }

  private add(): Member {
    const member: Member = {
      session: undefined,
      uses: { send: 0, consume: 0, get: 0 },
      isQuarantine: false,
      sharedPrefetch: 0,
      opened: this.source.openSession((error) => this.memberLost(member, error)),
    };
    this.members.add(member);
    member.opened.then(
      (session) => {
        member.session = session;
      },
      () => this.members.delete(member),
    );
    return member;
  }

  private remove(member: Member): Promise<void> | undefined {
    if (!this.members.delete(member)) return undefined;
    const closed = member.session?.close() ?? member.opened.then((session) => session.close(), noop);
    this.leaving.add(closed);
    return closed.then(() => void this.leaving.delete(closed));
  }

  private memberLost(member: Member, error: AmqpError): void {
    if (!this.members.delete(member) || this.failure !== undefined) return;
    if (error.scope !== 'connection' && this.members.size > 0) return;
    this.failure = collateral(error);
    this.lost(error);
  }

  private async applySharedPrefetch(member: Member): Promise<void> {
    const { sharedPrefetch } = this;
    await (await member.opened).only091?.qos(sharedPrefetch);
    member.sharedPrefetch = sharedPrefetch;
  }
}
