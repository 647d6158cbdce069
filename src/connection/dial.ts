import type { Protocol } from '../codec/message.js';
import type { Dialect } from '../dialects/dialect.js';
import { VHOST_PREFIX } from '../dialects/rabbitmq.js';
import { AmqpError, causedBy } from '../support/errors.js';
import { within } from '../support/waiting.js';
import { raceAddresses } from './addresses.js';
import { type Approach, Connection10 } from './amqp10/connection.js';
import { redirected } from './amqp10/redirect.js';
import { Connection091 } from './amqp091/connection.js';
import type { Settings } from './options.js';
import { type Credentials, needsProof } from './sasl.js';
import type { Route } from './transport.js';
import { hostAndPort } from './url.js';
import type { WireConnection, WireEvents } from './wire-connection.js';

export interface Dialled {
  wire: WireConnection;
  credentials: Credentials;
}

export interface Dial {
  protocol: Protocol | undefined;
  /** That of the last connection, if there was one. */
  dialect: Dialect | undefined;
  credentials(settings: Settings): Promise<Credentials>;
  events: WireEvents;
}

/** Connects to one URL, or to where that redirects us. */
export async function dial(settings: Settings, how: Dial, signal: AbortSignal): Promise<Dialled> {
  try {
    return await dialOnce(settings, how, signal);
  } catch (error) {
    const elsewhere = redirected(settings, error as AmqpError);
    if (elsewhere === undefined) throw error;
    return dial(elsewhere, { ...how, protocol: '1.0' }, signal);
  }
}

async function dialOnce(settings: Settings, how: Dial, signal: AbortSignal): Promise<Dialled> {
  const abandoned = new AbortController();
  const wait = { doing: `connecting to ${hostAndPort(settings.url)}`, timeout: settings.connectTimeout, signal };
  try {
    return await within({ ...wait, scope: 'connection' }, async () => {
      const credentials = await how.credentials(settings);
      const wire = await raceAddresses(
        settings,
        abandoned.signal,
        (route, stop) => negotiate(settings, how, credentials, route, stop),
        (late) => void late.close(AbortSignal.abort()),
      );
      return { wire, credentials };
    });
  } catch (error) {
    abandoned.abort();
    throw error;
  }
}

/** A peer refuses a protocol by naming its own and hanging up, so each try takes a socket. */
async function negotiate(
  settings: Settings,
  how: Dial,
  credentials: Credentials,
  route: Route,
  signal: AbortSignal,
): Promise<WireConnection> {
  const { protocol, events } = how;
  if (protocol !== '1.0') {
    const wire = new Connection091(settings, events);
    try {
      await wire.open(credentials, route, signal);
      return wire;
    } catch (error) {
      const { code } = error as AmqpError;
      const isRefusal = code === 'PROTOCOL_MISMATCH' || (code === 'CONNECTION_LOST' && !wire.wasAnswered);
      if (protocol !== undefined || !isRefusal) throw explained(error as AmqpError, wire);
    }
  }
  const approach = firstApproach(settings, how);
  for (let corrections = 0; ; corrections++) {
    const wire = new Connection10(settings, events, approach);
    try {
      await wire.open(credentials, route, signal);
      return wire;
    } catch (error) {
      const { correction } = wire;
      if (correction === undefined || corrections === 2 || signal.aborted) throw explained(error as AmqpError, wire);
      if (correction.usesSasl === false && needsProof(settings, credentials)) {
        throw new AmqpError('LOGIN_REFUSED', 'connection', 'the broker wants no login, so it cannot prove itself');
      }
      Object.assign(approach, correction);
    }
  }
}

/**
 * A 1.0 broker says what it is only after we have named the vhost. RabbitMQ's form comes first, because RabbitMQ takes
 * any other for its default vhost, and does not say what it is when it refuses that.
 */
function firstApproach({ options }: Settings, { dialect }: Dial): Approach {
  const { vhostPrefix } = dialect ?? { vhostPrefix: VHOST_PREFIX, ...options.dialect };
  return { usesSasl: options.mechanisms?.length !== 0, vhostPrefix };
}

/** Adds the likely cause. Another protocol's bytes read as a frame that is too large, and some brokers just hang up. */
function explained(error: AmqpError, wire: WireConnection): AmqpError {
  const { vhost } = wire.settings;
  const { code } = error;
  const advice = 'check the port, and whether it wants TLS';
  if (code === 'LIMIT_EXCEEDED' || code === 'CODEC') {
    return causedBy(error, code, 'connection', `the peer does not seem to speak AMQP; ${advice}`);
  }
  if (code !== 'CONNECTION_LOST') return error;
  if (wire.refusesFrameSize) {
    const what = `the broker hung up when asked for frames of ${wire.frameSize} bytes, which is too small for it`;
    return causedBy(error, code, 'connection', `${what}; raise the frame size (frame_max), or leave it out`);
  }
  const orVhost = vhost === undefined ? '' : `, and that the vhost '${vhost}' exists and lets this user in`;
  return causedBy(error, code, 'connection', `the peer hung up during the handshake; ${advice}${orVhost}`);
}
