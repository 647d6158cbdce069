import { invalidArgument } from '../support/errors.js';
import { checkKeys, checkRange, checkTypes } from '../support/options.js';
import type { Encoding } from './api/formats.js';
import type { EncodeOptions, PublisherOptions } from './api/publisher.js';

export type AnyPublisherOptions = PublisherOptions & Partial<EncodeOptions<Encoding<unknown>>>;

const optionNames = [
  'maxInFlight',
  'maxBufferedBytes',
  'confirm',
  'mandatory',
  'atLeastOnce',
  'encode',
  'gzip',
  'name',
  'properties',
  'messageFormat',
  'signal',
];

export function checkPublisherOptions(
  options: AnyPublisherOptions,
): Record<'maxInFlight' | 'maxBufferedBytes', number> {
  checkKeys('publisher options', options, optionNames, 'link');
  checkTypes(options, 'boolean', ['confirm', 'mandatory', 'atLeastOnce', 'gzip'], 'link');
  checkRange('messageFormat', options.messageFormat ?? 0, 0, 0xffff_ffff, 'link');
  if (options.gzip && options.encode === undefined) throw invalidArgument('gzip needs encode', 'link');
  const { maxInFlight = 1000, maxBufferedBytes = 256 * 2 ** 20 } = options;
  if (options.atLeastOnce && options.confirm === false) throw invalidArgument('atLeastOnce needs confirms', 'link');
  return {
    maxInFlight: checkRange('maxInFlight', maxInFlight, 1, 2 ** 24, 'link'),
    maxBufferedBytes: checkRange('maxBufferedBytes', maxBufferedBytes, 0, 2 ** 40, 'link'),
  };
}
