/**
 * A channel's two limits on unsettled deliveries: each consumer's own, and one that they all share. The shared one is
 * refused wherever the broker would not keep it, as no broker says so itself without closing the connection.
 */
import type { Dialect } from '../../dialects/dialect.js';
import { invalidArgument, unsupported } from '../../support/errors.js';
import type { Channel } from './channel.js';
import type { Incoming091 } from './incoming.js';

export function checkSharesPrefetch({ sharesPrefetchOn }: Dialect): void {
  if (sharesPrefetchOn?.length !== 0) return;
  throw unsupported('this broker would apply qos to each consumer apart; give each its own prefetch', 'session');
}

export class Prefetch {
  private readonly channel: Channel;
  private shared = 0;

  constructor(channel: Channel) {
    this.channel = channel;
  }

  async share(count: number): Promise<void> {
    if (count > 0) {
      checkSharesPrefetch(this.channel.carrier.dialect);
      for (const { address } of this.limited) await this.checkQueue(address);
    }
    this.shared = count;
    await this.send(count, true);
  }

  /** Whether the shared limit would cover this consumer, which must then pass the two checks below. */
  appliesTo(link: Incoming091): boolean {
    return this.shared > 0 && !link.presettled;
  }

  async checkQueue(queue: string): Promise<void> {
    const { carrier } = this.channel;
    const { sharesPrefetchOn } = carrier.dialect;
    if (sharesPrefetchOn === undefined) return;
    const type = await carrier.queueType({ queue });
    if (type === undefined || sharesPrefetchOn.includes(type)) return;
    throw unsupported(
      `'${queue}' is a ${type} queue, to which the session's qos does not apply; use prefetch`,
      'session',
    );
  }

  /** Setting a consumer's limit lifts the shared one for a moment, so under that it is set once, for all of them. */
  checkAlike(link: Incoming091): void {
    const effective = ({ prefetch }: Incoming091): number => Math.min(prefetch, this.shared);
    const other = this.limited.find((each) => effective(each) !== effective(link));
    if (other === undefined) return;
    throw invalidArgument(
      `consumers under a session's qos must have the same prefetch, here ${other.prefetch}`,
      'link',
    );
  }

  /** The calls that go before a consumer's `basic.consume`. It keeps the limit that was last set when it starts. */
  before(link: Incoming091): Promise<unknown>[] {
    if (link.presettled) return [];
    if (this.shared === 0) return [this.send(link.prefetch, false)];
    if (this.limited.some((other) => other !== link && other.isConsuming)) return [];
    return [this.send(link.prefetch, false), this.send(this.shared, true)];
  }

  private get limited(): Incoming091[] {
    return [...this.channel.consumers.values()].filter((link) => !link.presettled && link.closing === undefined);
  }

  private send(prefetchCount: number, global: boolean): Promise<unknown> {
    return this.channel.calls.call({ kind: 'basic.qos', prefetchCount, global });
  }
}
