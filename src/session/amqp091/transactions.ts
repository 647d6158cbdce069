import { AmqpError } from '../../support/errors.js';
import type { Transaction } from '../links.js';
import type { CallHooks } from './calls.js';
import type { Channel } from './channel.js';

export class Transactions091 implements Transaction {
  /** The broker takes nothing else on the channel until it has answered. */
  isEnding = false;
  private readonly channel: Channel;
  private returns: AmqpError[] = [];

  constructor(channel: Channel) {
    this.channel = channel;
    channel.settlements.transacted = [];
  }

  returned(error: AmqpError): void {
    this.returns.push(this.returns[0] ?? error);
  }

  async commit(): Promise<void> {
    let returns: AmqpError[] = [];
    await this.channel.calls.call(
      { kind: 'tx.commit' },
      this.alone(() => {
        returns = this.returns.splice(0);
        this.takeSettled();
      }),
    );
    if (returns.length === 0) return;
    const message = `the transaction was committed, but ${returns.length} of its messages reached no queue`;
    throw new AmqpError('UNROUTABLE', 'message', message, { cause: returns[0] });
  }

  /** A rolled-back ack leaves its message with us, unsettled, so a second transaction requeues those. */
  async rollback(): Promise<void> {
    const { calls, settlements } = this.channel;
    const answered = (): void => settlements.requeueRolledBack(this.takeSettled());
    await Promise.all([
      calls.call({ kind: 'tx.rollback' }, { sending: () => this.hold(true), answered }),
      calls.call(
        { kind: 'tx.commit' },
        this.alone(() => this.returns.splice(0)),
      ),
    ]);
  }

  private takeSettled(): number[] {
    return this.channel.settlements.transacted?.splice(0) ?? [];
  }

  private alone(answered: () => void): CallHooks {
    return {
      sending: () => this.hold(true),
      answered: () => {
        answered();
        this.hold(false);
      },
    };
  }

  private hold(isEnding: boolean): void {
    const { settlements } = this.channel;
    if (isEnding) settlements.writeAll();
    this.isEnding = isEnding;
    settlements.isHeld = isEnding;
    if (isEnding) return;
    settlements.flush();
    this.channel.resume();
  }
}
