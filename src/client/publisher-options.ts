import { invalidArgument } from '../support/errors.js';
import { checkKeys, checkRange, checkTypes } from '../support/options.js';
import type { PublisherOptions } from './api/publisher.js';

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
