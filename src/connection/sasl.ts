import { AmqpError, invalidArgument } from '../support/errors.js';
import type { Settings } from './options.js';
import { scram } from './scram.js';

export interface Credentials {
  username?: string | undefined;
  /** Or a token. */
  password?: string | undefined;
  /** When a token stops working. A callback is asked for the next one before then. */
  expiresAt?: Date | undefined;
}

type Response = Uint8Array | string | Promise<Uint8Array | string>;

export interface Mechanism {
  readonly name: string;
  /** Called for each login. */
  start(credentials: Credentials): SaslExchange | Promise<SaslExchange>;
}

export interface SaslExchange {
  initialResponse?: Uint8Array | string | undefined;
  respond?(challenge: Buffer): Response;
  /** Called on success, with any data that came with it (1.0). It may throw if the server has not proved itself. */
  finish?(additionalData: Buffer | undefined): void | Promise<void>;
}

function orGuest({ username = 'guest', password = username === 'guest' ? 'guest' : '' }: Credentials) {
  if (`${username}${password}`.includes('\0')) throw invalidArgument('credentials cannot hold a NUL', 'connection');
  return { username, password };
}

/** Strongest first. */
const SCRAM = ['SCRAM-SHA-512', 'SCRAM-SHA-256'];
const BY_PASSWORD = [...SCRAM, 'PLAIN'];

const builtIn: Mechanism[] = [
  { name: 'SCRAM-SHA-512', start: (credentials) => scram('sha512', orGuest(credentials)) },
  { name: 'SCRAM-SHA-256', start: (credentials) => scram('sha256', orGuest(credentials)) },
  {
    name: 'PLAIN',
    start(credentials) {
      const { username, password } = orGuest(credentials);
      return { initialResponse: `\0${username}\0${password}` };
    },
  },
  { name: 'ANONYMOUS', start: () => ({ initialResponse: '' }) },
  { name: 'EXTERNAL', start: () => ({ initialResponse: '' }) },
];

/** ANONYMOUS is tried only if no user name, password or certificate was given. */
function wanted({ url, options }: Settings, credentials: Credentials): readonly (string | Mechanism)[] {
  const named = url.parameters.getAll('auth_mechanism');
  if (options.mechanisms !== undefined || named.length > 0) return options.mechanisms ?? named;
  if (credentials.username !== undefined || credentials.password !== undefined) return BY_PASSWORD;
  const hasCertificate = options.tls?.cert ?? options.tls?.pfx ?? url.parameters.get('certfile');
  return [hasCertificate ? 'EXTERNAL' : 'ANONYMOUS', ...BY_PASSWORD];
}

/** Someone who allows only SCRAM wants the broker's proof, which a broker that skips the login never gives. */
export function needsProof(settings: Settings, credentials: Credentials): boolean {
  return wanted(settings, credentials).every((choice) => SCRAM.includes(resolve(choice).name));
}

function resolve(choice: string | Mechanism): Mechanism {
  const mechanism = typeof choice === 'string' ? builtIn.find(({ name }) => name === choice.toUpperCase()) : choice;
  if (mechanism !== undefined) return mechanism;
  throw invalidArgument(
    `${choice} is not built in; use ${builtIn.map(({ name }) => name).join(', ')}, or pass a mechanism`,
    'connection',
  );
}

/** `Buffer.from` would leave it in a pool that any other small Buffer can see into. */
export function secretBytes(secret: Uint8Array | string): Uint8Array {
  return typeof secret === 'string' ? new TextEncoder().encode(secret) : secret;
}

/** One login, with the first of our mechanisms that the broker offers. */
export class Login {
  readonly mechanism: string;
  private readonly exchange: SaslExchange;

  private constructor(mechanism: string, exchange: SaslExchange) {
    this.mechanism = mechanism;
    this.exchange = exchange;
  }

  static async start(settings: Settings, credentials: Credentials, offered: readonly string[]): Promise<Login> {
    const ours = wanted(settings, credentials).map(resolve);
    const chosen = ours.find(({ name }) => offered.includes(name));
    if (chosen !== undefined) return new Login(chosen.name, await chosen.start(credentials));
    const names = ours.map(({ name }) => name).join(', ');
    throw new AmqpError(
      'LOGIN_REFUSED',
      'connection',
      `the broker offers ${offered.join(', ')}, and we have only ${names}`,
    );
  }

  get initialResponse(): Uint8Array | undefined {
    const { initialResponse } = this.exchange;
    return initialResponse === undefined ? undefined : secretBytes(initialResponse);
  }

  async respond(challenge: Uint8Array): Promise<Uint8Array> {
    if (this.exchange.respond !== undefined) return secretBytes(await this.exchange.respond(challenge as Buffer));
    throw new AmqpError(
      'LOGIN_REFUSED',
      'connection',
      `the broker sent a challenge, which ${this.mechanism} cannot answer`,
    );
  }

  async finish(additionalData: Uint8Array | undefined): Promise<void> {
    await this.exchange.finish?.(additionalData as Buffer | undefined);
  }
}
