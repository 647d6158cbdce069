// A relay that breaks the load's connections on request and keeps its own record of what got through. It shares no code
// with the generator: it finds confirms and messages by their bytes, so it can serve as the drills' oracle.
import { once } from 'node:events';
import { type AddressInfo, connect, createServer } from 'node:net';

export type Role = 'publisher' | 'consumer' | 'other';
/** `stall` holds bytes back. `cut` closes connections and lets no new one live. `swallow` drops bytes, and then cuts. */
export type FaultKind = 'stall' | 'cut' | 'swallow';

/** basic.ack, and the descriptor of the accepted outcome. */
const CONFIRMS = [Buffer.from('003c0050', 'hex'), Buffer.from('005324', 'hex')];
/** A stamp has its sequence number 12 bytes before this mark, and its publisher 8 bytes after. */
const MARK = 'AMQW';
const OVERLAP = 23;

export async function startRelay(brokerUrl: string) {
  const url = new URL(brokerUrl);
  const target = { host: url.hostname, port: Number(url.port), noDelay: true };
  const record = { confirmTimes: [] as number[], deliveryTimes: [] as number[], delivered: new Set<string>() };
  const faults = new Set<{ kind: FaultKind; roles: Role[] }>();
  const links = new Set<{ role: Role; flush(): void; destroy(): void }>();
  const suffers = (role, kind) => [...faults].some((fault) => fault.kind === kind && fault.roles.includes(role));

  function observe(role: Role, bytes: Buffer, firstNew: number) {
    if (role === 'publisher' && CONFIRMS.some((mark) => bytes.includes(mark, Math.max(0, firstNew - mark.length + 1))))
      record.confirmTimes.push(Date.now());
    if (role !== 'consumer') return;
    for (let at = bytes.indexOf(MARK, 12); at >= 0 && at + 12 <= bytes.length; at = bytes.indexOf(MARK, at + 1)) {
      record.delivered.add(`${bytes.readUInt32BE(at + 8)}/${bytes.readUInt32BE(at - 12)}`);
      record.deliveryTimes.push(Date.now());
    }
  }

  const server = createServer({ noDelay: true }, (client) => {
    const broker = connect(target);
    const held = [];
    let tail = Buffer.alloc(0);
    const link = {
      role: 'other' as Role,
      flush() {
        if (suffers(link.role, 'cut')) return link.destroy();
        if (suffers(link.role, 'swallow')) held.length = 0;
        if (suffers(link.role, 'stall')) return;
        for (const [to, chunk] of held.splice(0)) {
          to.write(chunk);
          if (to === broker) continue;
          const bytes = Buffer.concat([tail, chunk]);
          observe(link.role, bytes, tail.length);
          tail = bytes.subarray(-OVERLAP);
        }
      },
      destroy() {
        links.delete(link);
        client.destroy();
        broker.destroy();
      },
    };
    links.add(link);
    for (const [from, to] of [
      [client, broker],
      [broker, client],
    ]) {
      from.on('error', () => {}).on('close', link.destroy);
      from.on('data', (chunk) => {
        // The generator names each connection as it opens it.
        if (link.role === 'other' && from === client)
          link.role =
            (/amqpwire (?:[\w.-]+ )*?\S+ (publisher|consumer) \d/.exec(chunk.toString('latin1'))?.[1] as Role) ??
            'other';
        held.push([to, chunk]);
        link.flush();
      });
    }
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  url.host = `127.0.0.1:${(server.address() as AddressInfo).port}`;

  return {
    url: url.href,
    node: url.host,
    record,
    /** Begins a fault, and returns the function that ends it. */
    begin(kind: FaultKind, roles: Role[]) {
      const fault = { kind, roles };
      faults.add(fault);
      for (const link of links) link.flush();
      return () => {
        faults.delete(fault);
        for (const link of links) {
          if (kind === 'swallow' && roles.includes(link.role)) link.destroy();
          else link.flush();
        }
      };
    },
    async close() {
      for (const link of links) link.destroy();
      await once(server.close(), 'close');
    },
  };
}
