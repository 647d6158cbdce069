/** From `send`'s flags and one piece of input to a message. */
import { type AnyMessage, type Protocol, type Value, wholeSeconds } from '../../index.js';
import { UsageError } from '../exit.js';
import { carry } from './carry.js';
import { FIELDS, parseRecord } from './record.js';
import { timeIn, typedFromJson } from './tagged.js';

const AS_GIVEN = [
  'messageId',
  'correlationId',
  'contentType',
  'contentEncoding',
  'replyTo',
  'priority',
  'type',
  'appId',
  'subject',
  'groupId',
  'ttl',
] as const;

export interface MessageFlags extends Pick<AnyMessage, (typeof AS_GIVEN)[number]> {
  exchange?: string;
  key?: string;
  json?: boolean;
  header?: string[];
  timestamp?: string;
  transient?: boolean;
  drop?: string[];
}

/** The message that it returns may be used again for the next input. */
export type Composer = (input: Buffer) => AnyMessage;

function parseHeader(flag: string): [name: string, value: Value] {
  const [, name, type, content] = /^([^=]+?)(?::(\w+))?=(.*)$/s.exec(flag) ?? [];
  if (name === undefined || content === undefined) throw new UsageError('--header takes name=value or name:type=value');
  try {
    return [name, type === undefined || type === 'string' ? content : typedFromJson(type, content)];
  } catch (error) {
    throw new UsageError(`--header ${name}: ${(error as Error).message}`);
  }
}

/** The fields that the flags set. */
export function templateFrom(flags: MessageFlags): AnyMessage {
  const unknown = flags.drop?.find((name) => !FIELDS.has(name));
  if (unknown !== undefined) throw new UsageError(`--drop: a message has no "${unknown}"`);
  if (flags.drop && !flags.json) throw new UsageError('--drop needs --json');
  const template: AnyMessage = Object.fromEntries(
    AS_GIVEN.filter((name) => flags[name] !== undefined).map((name) => [name, flags[name]]),
  );
  if (flags.header) template.headers = Object.fromEntries(flags.header.map(parseHeader));
  if (flags.transient) template.durable = false;
  if (flags.timestamp === 'now') template.timestamp = wholeSeconds();
  else if (flags.timestamp !== undefined) template.timestamp = timeIn(flags.timestamp, true);
  return template;
}

export function composerFor(template: AnyMessage, flags: MessageFlags, protocol: Protocol): Composer {
  if (!flags.json) {
    return (body) => {
      template.body = body;
      return template;
    };
  }
  const { headers, ...overrides } = template;
  const routesByMessage = flags.exchange !== undefined && flags.key === undefined;
  return (line) => {
    const { message: parsed, routingKey } = parseRecord(line);
    for (const name of flags.drop ?? []) parsed[name as keyof AnyMessage] = undefined;
    parsed.key = routesByMessage ? (parsed.key ?? routingKey) : undefined;
    const message = Object.assign(carry(parsed, protocol), overrides);
    if (headers !== undefined) message.headers = { ...message.headers, ...headers };
    return message;
  };
}
