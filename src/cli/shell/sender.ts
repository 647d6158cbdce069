/** What `send` does once its flags are read. */
import { createReadStream } from 'node:fs';
import type { Connection, Publisher, Target } from '../../index.js';
import { UsageError } from '../exit.js';
import { type Composer, composerFor, type MessageFlags, templateFrom } from './compose.js';
import { tellOfCreditWaits } from './credit.js';
import { type BrokerFlags, declaredIfMissing, dial } from './dial.js';
import { LineSender, withAdvice } from './line-sender.js';
import { MAX_INPUT } from './lines.js';

export interface SendFlags extends BrokerFlags, MessageFlags {
  queue?: string;
  address?: string;
  declare?: boolean;
  file?: string;
  exact?: boolean;
  resend: boolean;
  mandatory: boolean;
}

const MAX_IN_FLIGHT = 4096;

function targetOf({ queue, exchange, key, address, declare }: SendFlags): Target {
  if (key !== undefined && exchange === undefined) throw new UsageError('--key needs --exchange');
  if (declare && queue === undefined) throw new UsageError('--declare needs --queue');
  if (queue !== undefined) return { queue };
  if (exchange !== undefined) return { exchange, key };
  if (address !== undefined) return { address };
  throw new UsageError('say where to send: --queue, --exchange or --address');
}

async function readWhole(file: string): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let size = 0;
  try {
    for await (const chunk of file === '-' ? process.stdin : createReadStream(file)) {
      size += chunk.length;
      if (size > MAX_INPUT) throw new Error('it is larger than 256 MiB');
      chunks.push(chunk);
    }
  } catch (error) {
    throw new UsageError(`${file} could not be read: ${(error as Error).message}`);
  }
  return Buffer.concat(chunks);
}

export async function send(argument: string | undefined, flags: SendFlags): Promise<void> {
  const target = targetOf(flags);
  const template = templateFrom(flags);
  if (argument !== undefined && flags.file !== undefined) throw new UsageError('give a body or --file, not both');
  if (flags.json && flags.file !== undefined) throw new UsageError('--json reads lines: use < in place of --file');
  const body = flags.file === undefined ? argument : await readWhole(flags.file);

  let connection: Connection | undefined;
  const openPublisher = async (): Promise<[Publisher, Composer]> => {
    connection = await dial(
      flags,
      'send',
      flags.resend ? 'what was unconfirmed may arrive twice' : 'nothing is resent',
    );
    const session = await connection.openSession();
    if (flags.declare) await declaredIfMissing(flags.queue as string).declare(session);
    const options = {
      maxInFlight: MAX_IN_FLIGHT,
      maxBufferedBytes: 2 * MAX_INPUT,
      atLeastOnce: flags.resend,
      mandatory: flags.mandatory,
    };
    return [await session.publisher(target, options), composerFor(template, flags, connection.protocol)];
  };
  try {
    if (body === undefined) await new LineSender(flags).run(openPublisher);
    else {
      const [publisher, compose] = await openPublisher();
      tellOfCreditWaits(publisher, () => 0);
      await publisher.send(compose(Buffer.from(body)));
    }
  } catch (error) {
    throw withAdvice(error, flags);
  } finally {
    await connection?.close();
  }
}
