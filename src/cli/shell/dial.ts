import { type AmqpError, type Connection, connect, type Protocol, type QueueDeclaration } from '../../index.js';
import { traceIf } from '../trace.js';
import { warn } from './terminal.js';

export interface BrokerFlags {
  url?: string;
  protocol?: Protocol;
  trace?: boolean;
}

/** A queue that exists is taken as it is, whatever its type. Some brokers take no declarations, and need none. */
export function declaredIfMissing(queue: string): QueueDeclaration {
  return {
    async declare(session) {
      await session.checkQueue(queue).catch(async (error: AmqpError) => {
        if (error.code === 'NOT_FOUND') await session.declareQueue(queue);
        else if (error.code !== 'UNSUPPORTED') throw error;
      });
      return queue;
    },
  };
}

/** `afterBreak` says what a reconnect means for this command's messages. */
export function dial(
  flags: BrokerFlags,
  command: string,
  afterBreak: string,
  onBreak?: () => void,
): Promise<Connection> {
  let isBroken = false;
  return connect(flags.url || 'amqp://localhost', {
    protocol: flags.protocol,
    name: `amqpwire ${command}`,
    trace: traceIf(flags),
    // What ends a link ends the command, which says why.
    onError: () => {},
    onBlocked: (reason) => warn(reason === undefined ? 'the alarm is over' : `waiting out a broker alarm: ${reason}`),
    onStateChange(state, error) {
      if (state === 'recovering' && !isBroken) warn(`reconnecting: ${error?.message}`);
      if (state === 'recovering' && !isBroken) onBreak?.();
      if (state === 'open' && isBroken) warn(`reconnected; ${afterBreak}`);
      isBroken = state === 'recovering';
    },
  });
}
