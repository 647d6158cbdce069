import { checkKeys, checkRange } from '../support/options.js';

export interface BrokerOptions {
  /** On 127.0.0.1. Left out, or 0, any free one. */
  port?: number | undefined;
  /** The bytes that queued messages may take before publishers are held back. 256 MiB unless told. */
  memoryLimit?: number | undefined;
}

export interface Settings {
  port: number;
  memoryLimit: number;
}

export function settingsOf(options: BrokerOptions): Settings {
  checkKeys('the broker options', options, ['port', 'memoryLimit'], 'connection');
  const { port = 0, memoryLimit = 256 * 2 ** 20 } = options;
  return {
    port: checkRange('port', port, 0, 65_535, 'connection'),
    memoryLimit: checkRange('memoryLimit', memoryLimit, 64 * 1024, Number.MAX_SAFE_INTEGER, 'connection'),
  };
}
