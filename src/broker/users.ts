/** Who may log in, and what each user may do in a virtual host. A broker that was given no users lets anyone do anything. */
import { createHash } from 'node:crypto';
import { decodeTable } from '../codec/amqp091/index.js';
import { AmqpError } from '../support/errors.js';
import type { Definitions, User } from './definitions.js';
import { label, refuse } from './refusals.js';

export const MECHANISMS = ['PLAIN', 'AMQPLAIN', 'ANONYMOUS'];

type Access = 'configure' | 'write' | 'read';

const UNAUTHORIZED = 'amqp:unauthorized-access';
const SALT_SIZE = 4;

/** On 1.0 these end the session, where other refusals end only the link. */
export function isPermissionError(error: AmqpError): boolean {
  return error.brokerCode === UNAUTHORIZED;
}

export class Users {
  private readonly definitions: Definitions;

  constructor(definitions: Definitions) {
    this.definitions = definitions;
  }

  get acceptsAnyone(): boolean {
    return this.definitions.users.length === 0;
  }

  /** The user whose name and password a SASL response holds, if there is one. */
  logIn(mechanism: string, response: Uint8Array): User | undefined {
    const [name, password] = credentialsOf(mechanism, Buffer.from(response));
    const user = this.definitions.users.findLast((each) => each.name === name);
    return typeof password === 'string' && user !== undefined && hasPassword(user, password) ? user : undefined;
  }

  /** Throws if the user may not use the virtual host at all. */
  permissionsOf(user: User | undefined, vhost: string): Permissions {
    const { permissions, topic_permissions } = this.definitions;
    const isTheirs = (entry: { user: string; vhost: string }): boolean =>
      entry.user === user?.name && entry.vhost === vhost;
    if (user?.mayDoAnything) return new Permissions(vhost, user);
    const patterns = permissions?.findLast(isTheirs);
    const isListed = user === undefined || permissions === undefined || patterns !== undefined;
    if (!isListed)
      throw refuse('NOT_ALLOWED', `access to vhost '${vhost}' refused for user '${user.name}'`, 'connection');
    return new Permissions(vhost, user, patterns, topic_permissions.filter(isTheirs));
  }
}

/** One user's permissions in one virtual host. What is left out is allowed. */
export class Permissions {
  private readonly vhost: string;
  private readonly user: User | undefined;
  private readonly patterns: Record<Access, RegExp> | undefined;
  private readonly topics: Definitions['topic_permissions'];

  constructor(
    vhost: string,
    user?: User,
    patterns?: Record<Access, RegExp>,
    topics: Definitions['topic_permissions'] = [],
  ) {
    this.vhost = vhost;
    this.user = user;
    this.patterns = patterns;
    this.topics = topics;
  }

  check(access: Access, kind: 'queue' | 'exchange', name: string): void {
    const checked = kind === 'exchange' && name === '' ? 'amq.default' : name;
    if (this.patterns?.[access].test(checked) === false) throw this.refusal(access, label(kind, checked, this.vhost));
  }

  /** For the key of a message or of a binding, on a topic exchange. */
  checkTopic(access: 'write' | 'read', exchange: string, key: string): void {
    const pattern = this.topics.findLast((entry) => entry.exchange === exchange)?.[access];
    if (pattern === undefined || pattern.test(key)) return;
    throw this.refusal(access, `topic '${key}' in ${label('exchange', exchange, this.vhost)}`);
  }

  /** A message may name only its true sender. */
  checkUserId(userId: string | Uint8Array | undefined, protocol: '0-9-1' | '1.0'): void {
    const { user } = this;
    if (userId === undefined || user === undefined || user.tags.includes('impersonator')) return;
    const claimed = Buffer.from(userId).toString();
    if (claimed === user.name) return;
    const text = `user_id property set to '${claimed}' but authenticated user was '${user.name}'`;
    throw protocol === '1.0' ? permissionError(text) : refuse('PRECONDITION_FAILED', text);
  }

  private refusal(access: Access, what: string): AmqpError {
    return permissionError(`${access} access to ${what} refused for user '${this.user?.name}'`);
  }
}

function permissionError(text: string): AmqpError {
  return new AmqpError('ACCESS_REFUSED', 'session', text, { brokerCode: UNAUTHORIZED });
}

/** As on RabbitMQ, ANONYMOUS stands for guest with the password guest. */
function credentialsOf(mechanism: string, response: Buffer): unknown[] {
  if (mechanism === 'ANONYMOUS') return ['guest', 'guest'];
  if (mechanism === 'PLAIN') return response.toString().split('\0').slice(1);
  // AMQPLAIN is a field table without its length.
  const length = Buffer.alloc(4);
  length.writeUInt32BE(response.length);
  const { LOGIN, PASSWORD } = decodeTable(Buffer.concat([length, response]));
  return [LOGIN, PASSWORD];
}

/** RabbitMQ stores a salt, followed by the hash of the salt and the password. */
function hasPassword({ password, password_hash, hashing_algorithm }: User, given: string): boolean {
  if (password !== undefined) return given === password;
  const stored = Buffer.from(password_hash ?? '', 'base64');
  const hash = createHash(hashing_algorithm).update(stored.subarray(0, SALT_SIZE)).update(given).digest();
  return hash.equals(stored.subarray(SALT_SIZE));
}
