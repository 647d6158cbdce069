import type { WireConnection } from '../connection/wire-connection.js';
import { causedBy, closedError } from '../support/errors.js';
import { noop, within } from '../support/waiting.js';
import type { Session } from './api/session.js';
import { EndedLinks } from './health.js';
import type { SessionHost } from './host.js';
import { TopologyRecord } from './recovery/topology-record.js';
import { ClientSession } from './session.js';

/**
 * Runs the user's `onConnect` on a socket that nothing else may use yet. The user's own sessions wait for it, so it is
 * lent one that belongs to this socket alone, and that does not recover.
 */
export async function runOnConnect(
  onConnect: (session: Session) => unknown,
  wire: WireConnection,
  owner: SessionHost,
  signal: AbortSignal,
): Promise<void> {
  const sessions = new Set<ClientSession>();
  const host: SessionHost = {
    handle: owner.handle,
    protocol: wire.protocol,
    broker: wire.broker,
    dialect: wire.dialect,
    maxMessageSize: wire.maxMessageSize,
    timeout: owner.timeout,
    recovery: undefined,
    record: new TopologyRecord(),
    endedLinks: new EndedLinks(),
    channelSource: async () => (wire.isOpen ? wire : Promise.reject(wire.failure ?? closedError('connection'))),
    administer: (task, stop) => wire.administer(task, stop),
    queueType: (source) => wire.queueType(source),
    restoreTemporary: async () => {},
    awaitQueue: async () => {},
    async openSession() {
      const session = new ClientSession(host, {});
      sessions.add(session);
      await session.open();
      return session;
    },
    report: (error) => owner.report(error),
    forget: noop,
  };
  try {
    const wait = { doing: 'waiting for it', scope: 'connection', timeout: owner.timeout, signal } as const;
    await within(wait, async () => onConnect(await host.openSession()));
    await Promise.all([...sessions].map((session) => session.close({ signal })));
  } catch (thrown) {
    for (const session of sessions) void session.end(undefined);
    await wire.close(AbortSignal.abort());
    throw causedBy(thrown, 'CONNECT_FAILED', 'connection', 'onConnect failed');
  }
}
