import { connect, type Protocol, redactUrl } from '../../index.js';
import type { BrokerNode } from '../result/schema.js';
import type { Workload } from '../spec/schema.js';

/** The host and port of a broker's URL. */
export const nodeOf = (url: string): string => new URL(redactUrl(url)).host;

/** Which of the listed brokers ever let a connection in. Failover would otherwise hide a node that is down or misspelt. */
export class Nodes {
  readonly #urls: string[];
  /** By node, why it has let nobody in so far. */
  readonly #errors = new Map<string, string>();
  readonly #answered = new Set<string>();
  readonly #abandon = new AbortController();

  constructor({ broker }: Workload) {
    this.#urls = Array.isArray(broker) && broker.length > 1 ? broker : [];
  }

  /** Tries each node once, in the background, since the load may have fewer connections than there are nodes. */
  probe(protocol: Protocol, name: string): void {
    for (const url of this.#urls) {
      connect(url, { protocol, name, recovery: false, onError: () => {}, signal: this.#abandon.signal }).then(
        (connection) => {
          this.answered(url);
          return connection.close({ timeout: 1000 });
        },
        (error: Error) => this.#abandon.signal.aborted || this.#errors.set(nodeOf(url), error.message),
      );
    }
  }

  answered(url: string): void {
    this.#answered.add(nodeOf(url));
  }

  list(): BrokerNode[] {
    return [...new Set(this.#urls.map(nodeOf))].map((node) =>
      this.#answered.has(node) ? { node } : { node, error: this.#errors.get(node) ?? 'no answer came during the run' },
    );
  }

  close(): void {
    this.#abandon.abort();
  }
}
