import type { Table } from '../codec/values.js';
import type { CallOptions } from '../dialects/topology.js';
import { invalidArgument } from '../support/errors.js';
import { checkKeys, checkRange, checkTypes } from '../support/options.js';

export interface PublisherOptions extends CallOptions {
  /** How many messages may await the broker's answer. 1,000 unless told. */
  maxInFlight?: number | undefined;
  /** How much memory the sends that wait their turn may take. 256 MiB unless told. */
  maxBufferedBytes?: number | undefined;
  /** With false, a send succeeds once it is written, and the broker says nothing of its fate. */
  confirm?: boolean | undefined;
  /** Sends again what was in flight at a break, which may duplicate it, rather than report it in doubt. */
  atLeastOnce?: boolean | undefined;
  /** 1.0: the link's name and properties. */
  name?: string | undefined;
  properties?: Table | undefined;
}

const optionNames = ['maxInFlight', 'maxBufferedBytes', 'confirm', 'atLeastOnce', 'name', 'properties', 'signal'];

export function checkPublisherOptions(options: PublisherOptions): Record<'maxInFlight' | 'maxBufferedBytes', number> {
  checkKeys('publisher options', options, optionNames, 'link');
  checkTypes(options, 'boolean', ['confirm', 'atLeastOnce'], 'link');
  const { maxInFlight = 1000, maxBufferedBytes = 256 * 2 ** 20 } = options;
  if (options.atLeastOnce && options.confirm === false) throw invalidArgument('atLeastOnce needs confirms', 'link');
  return {
    maxInFlight: checkRange('maxInFlight', maxInFlight, 1, 2 ** 24, 'link'),
    maxBufferedBytes: checkRange('maxBufferedBytes', maxBufferedBytes, 0, 2 ** 40, 'link'),
  };
}
