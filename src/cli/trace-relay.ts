/** `broker --trace`: a relay in front of the broker shows the frames, so that the broker itself pays nothing. */
import { once } from 'node:events';
import { type AddressInfo, connect, createServer, type Socket } from 'node:net';
import { type TraceEvent, Tracer } from '../connection/trace.js';
import { UsageError } from './exit.js';

/** Where the protocol header says 1 for AMQP 1.0, and 0 for 0-9-1. */
const MAJOR_VERSION = 5;

export async function startRelay(target: string, port: number, show: (event: TraceEvent, label: string) => void) {
  const url = new URL(target);
  const upstream = { host: url.hostname, port: Number(url.port), noDelay: true };
  let clients = 0;

  function relay(client: Socket): void {
    const label = `client ${++clients}`;
    const broker = connect(upstream);
    let opening = Buffer.alloc(0);
    let tracers: Tracer[] | undefined;
    client.on('data', (chunk) => {
      if (tracers !== undefined) return tracers[0]?.chunk(chunk);
      opening = Buffer.concat([opening, chunk]);
      if (opening.length <= MAJOR_VERSION) return;
      const protocol = opening[MAJOR_VERSION] === 1 ? '1.0' : '0-9-1';
      tracers = (['in', 'out'] as const).map((way) => new Tracer(protocol, way, (event) => show(event, label)));
      tracers[0]?.chunk(opening);
    });
    broker.on('data', (chunk) => tracers?.[1]?.chunk(chunk));
    client.on('error', () => broker.destroy()).pipe(broker);
    broker.on('error', () => client.destroy()).pipe(client);
    // The broker's end of a connection is what keeps the process alive.
    client.unref();
  }

  const server = createServer({ noDelay: true }, relay).unref();
  await once(server.listen(port, url.hostname), 'listening').catch((error) => {
    throw new UsageError(`the broker cannot listen on port ${port}: ${error.message}`);
  });
  return `amqp://${url.hostname}:${(server.address() as AddressInfo).port}`;
}
