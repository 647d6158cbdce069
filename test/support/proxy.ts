import { once } from 'node:events';
import { type AddressInfo, connect, createServer, type Socket } from 'node:net';
import { setTimeout as delay } from 'node:timers/promises';

type Direction = 'toBroker' | 'toClient';
const BOTH: Direction[] = ['toBroker', 'toClient'];
const healthy = () => ({
  budget: Infinity,
  piece: Infinity,
  pauseMs: 0,
  silent: false,
  stall: undefined,
  release() {},
});

/** A TCP proxy that breaks on request. Its `url` is the target's, with the proxy's address. */
export async function startProxy(targetUrl: string) {
  const target = new URL(targetUrl);
  const sockets = new Set<Socket>();
  const toBrokers = new WeakSet<Socket>();
  const stranded = new WeakSet<Socket>();
  const faults = { toBroker: healthy(), toClient: healthy() };
  const counts = { connections: 0, refused: 0, cuts: 0, toBroker: 0, toClient: 0 };
  let refusing = false;

  async function relay(from: Socket, to: Socket, direction: Direction) {
    const fault = faults[direction];
    for await (let chunk of from.iterator({ destroyOnReturn: false })) {
      while (chunk.length > 0) {
        await fault.stall;
        if (fault.silent || stranded.has(from)) break;
        if (to.destroyed) return;
        const piece = chunk.subarray(0, Math.min(fault.piece, fault.budget));
        chunk = chunk.subarray(piece.length);
        counts[direction] += piece.length;
        fault.budget -= piece.length;
        const last = fault.budget === 0;
        if (last) {
          fault.budget = Infinity;
          counts.cuts++;
        }
        await new Promise((written) => to.write(piece, written));
        if (last) return;
        if (fault.pauseMs) await delay(fault.pauseMs);
      }
    }
  }

  const server = createServer({ noDelay: true, allowHalfOpen: true }, (client) => {
    if (refusing) {
      counts.refused++;
      client.resetAndDestroy();
      return;
    }
    counts.connections++;
    const broker = connect({ host: target.hostname, port: Number(target.port), noDelay: true, allowHalfOpen: true });
    toBrokers.add(broker);
    for (const [from, to, direction] of [
      [client, broker, 'toBroker'],
      [broker, client, 'toClient'],
    ] as const) {
      sockets.add(from.on('error', () => {}).on('close', () => sockets.delete(from)));
      const hangUp = () => {
        from.destroy();
        if (!faults[direction].silent && !stranded.has(to)) to.destroy();
      };
      relay(from, to, direction).then(hangUp, hangUp);
    }
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  const url = new URL(target);
  url.host = `127.0.0.1:${(server.address() as AddressInfo).port}`;

  const proxy = {
    url: url.href,
    port: Number(url.port),
    counts,
    cut() {
      for (const socket of sockets) socket.destroy();
    },
    /** Cuts the clients off and leaves the broker unaware, until the returned function is called. */
    strand() {
      const unaware = [...sockets].filter((socket) => toBrokers.has(socket));
      for (const socket of unaware) stranded.add(socket);
      for (const socket of sockets) if (!stranded.has(socket)) socket.destroy();
      return () => {
        for (const socket of unaware) socket.destroy();
      };
    },
    /** Lets exactly this many more bytes through, then cuts the connection that carried the last. */
    cutAfter(bytes: number, direction: Direction) {
      faults[direction].budget = bytes;
    },
    refuse(on = true) {
      refusing = on;
    },
    /** Holds bytes back until `resume`. */
    stall(direction?: Direction) {
      for (const each of direction ? [direction] : BOTH) {
        faults[each].stall ??= new Promise<void>((release) => Object.assign(faults[each], { release }));
      }
    },
    /** Drops bytes, and hides a close, until `resume`. */
    silence(direction: Direction) {
      faults[direction].silent = true;
    },
    trickle(piece = 1, pauseMs = 1) {
      for (const each of BOTH) Object.assign(faults[each], { piece, pauseMs });
    },
    /** Ends every fault but refusal. */
    resume() {
      for (const each of BOTH) {
        faults[each].release();
        Object.assign(faults[each], healthy());
      }
    },
    async close() {
      proxy.cut();
      proxy.resume();
      await once(server.close(), 'close');
    },
  };
  return proxy;
}
