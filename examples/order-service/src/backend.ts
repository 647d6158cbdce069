import { appendFile } from 'node:fs/promises';
import { type Backend, Declined, type Order } from './orders.js';

/** Posts charges and notices to `url`, and appends payments to a file. Without a URL it only logs them. */
export function openBackend(url: string | undefined, ledgerFile: string, log: (line: string) => void): Backend {
  async function post(path: string, event: string, order: Order): Promise<void> {
    if (url === undefined) return log(`${path}: ${event} ${order.id}`);
    const response = await fetch(`${url}/${path}`, {
      method: 'POST',
      headers: { 'content-type': 'application/json', 'idempotency-key': encodeURIComponent(`${event}:${order.id}`) },
      body: JSON.stringify({ event, ...order }),
      // Well within the time that a close waits for a handler.
      signal: AbortSignal.timeout(5000),
    });
    await response.body?.cancel();
    if (response.status === 402) throw new Declined('the payment was declined');
    if (!response.ok) throw new Error(`${path} answered ${response.status}`);
  }

  return {
    charge: (order) => post('charges', 'charge', order),
    notify: (event, order) => post('notices', event, order),
    // Whoever reads the file takes the first line for each id.
    record: (orders) =>
      appendFile(ledgerFile, orders.map((order) => `${JSON.stringify(order)}\n`).join(''), { flush: true }),
  };
}
