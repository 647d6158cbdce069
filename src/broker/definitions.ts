/**
 * Reads and checks a RabbitMQ definitions file: an export of a whole broker, or of one virtual host, whose entries
 * name none and go to `/`. Fields keep RabbitMQ's names. Those that mean nothing to this broker are left out.
 */
import { readFile } from 'node:fs/promises';
import * as z from 'zod';
import type { Table } from '../codec/values.js';
import { causedBy, invalidArgument } from '../support/errors.js';
import { queueArguments } from './queue-arguments.js';

const vhost = z.string().default('/');

/** Some versions of RabbitMQ write an empty table as an empty list. */
const emptyListAsTable = (value: unknown): unknown => (Array.isArray(value) && value.length === 0 ? {} : (value ?? {}));
const table = z
  .preprocess(emptyListAsTable, z.record(z.string(), z.json()))
  .transform((value) => value as Table)
  .default({});

function compiles(source: string): boolean {
  try {
    return new RegExp(source) instanceof RegExp;
  } catch {
    return false;
  }
}

const patternText = z.string().refine(compiles, 'not a regular expression that JavaScript can read');

/** An empty permission allows nothing. */
const permissionOf = (source: string): RegExp => new RegExp(source || '^$');
const permission = patternText.transform(permissionOf);

const user = z.object({
  name: z.string(),
  password: z.string().optional(),
  password_hash: z.string().nullish(),
  hashing_algorithm: z
    .enum(['sha256', 'sha512', 'md5'].map((name) => `rabbit_password_hashing_${name}`))
    .nullish()
    .transform((name) => name?.split('_').at(-1) ?? 'sha256'),
  tags: z
    .union([z.array(z.string()), z.string().transform((text) => text.split(',').map((tag) => tag.trim()))])
    .default([]),
});

const topicPermission = z
  .object({ user: z.string(), vhost, exchange: z.string(), write: patternText, read: patternText })
  .transform((entry) => {
    const expand = (source: string): RegExp =>
      permissionOf(
        source.replace(/\{(username|vhost)\}/g, (_, name) =>
          (name === 'vhost' ? entry.vhost : entry.user).replace(/\W/g, '\\$&'),
        ),
      );
    return { ...entry, write: expand(entry.write), read: expand(entry.read) };
  });

const policyBody = z.object({
  pattern: patternText.transform((source) => new RegExp(source)),
  'apply-to': z.enum(['all', 'exchanges', 'queues', 'classic_queues', 'quorum_queues', 'streams']).default('all'),
  priority: z.number().default(0),
  definition: table.superRefine((definition, context) => {
    for (const [key, value] of Object.entries(definition)) {
      const isValid =
        key === 'alternate-exchange' ? typeof value === 'string' : (queueArguments[`x-${key}`]?.[0](value) ?? true);
      if (!isValid) context.addIssue({ code: 'custom', path: [key], message: `${JSON.stringify(value)} is not valid` });
    }
  }),
});

/** Of the runtime parameters, only operator policies are used. */
const parameter = z.preprocess(
  (entry) => ((entry as { component?: unknown } | null)?.component === 'operator_policy' ? entry : undefined),
  z.object({ vhost, value: policyBody }).optional(),
);

const queueType = z
  .string()
  .nullish()
  .transform((type) => (type === 'undefined' ? undefined : (type ?? undefined)));
const flags = { durable: z.boolean().default(true), auto_delete: z.boolean().default(false) };
const listOf = <Item extends z.ZodType>(item: Item) => z.array(item).default([]);

const schema = z.object({
  vhosts: listOf(
    z.object({
      name: z.string(),
      default_queue_type: queueType,
      metadata: z.preprocess(emptyListAsTable, z.object({ default_queue_type: queueType })).optional(),
    }),
  ),
  users: listOf(user),
  permissions: z
    .array(z.object({ user: z.string(), vhost, configure: permission, write: permission, read: permission }))
    .optional(),
  topic_permissions: listOf(topicPermission),
  policies: listOf(policyBody.extend({ vhost })),
  parameters: listOf(parameter),
  queues: listOf(z.object({ name: z.string().min(1), vhost, ...flags, arguments: table })),
  exchanges: listOf(
    z.object({
      name: z.string(),
      vhost,
      type: z.string(),
      ...flags,
      internal: z.boolean().default(false),
      arguments: table,
    }),
  ),
  bindings: listOf(
    z.object({
      vhost,
      source: z.string(),
      destination: z.string(),
      destination_type: z.enum(['queue', 'exchange']),
      routing_key: z.string().default(''),
      arguments: table,
    }),
  ),
});

type Parsed = z.output<typeof schema>;

export type User = Parsed['users'][number] & { mayDoAnything?: boolean };
export type Policy = Parsed['policies'][number] & { isOperator?: boolean };

export interface Definitions extends Omit<Parsed, 'vhosts' | 'users' | 'policies' | 'parameters'> {
  vhosts: { name: string; defaultQueueType?: string | undefined }[];
  users: User[];
  policies: Policy[];
}

/** `source` is the path of a file, or what the file would hold. */
export async function readDefinitions(source: string | URL | object): Promise<Definitions> {
  const isPath = typeof source === 'string' || source instanceof URL;
  const where = isPath ? String(source) : 'definitions';
  const content = isPath ? await readJson(source) : source;
  const { data, error } = schema.safeParse(content);
  if (error !== undefined) {
    const [{ path, message }] = error.issues as [z.core.$ZodIssue];
    throw invalidArgument(`${where}: ${z.core.toDotPath(path) || 'the top level'}: ${message}`, 'connection');
  }
  const sections = Object.keys(schema.shape);
  if (!sections.some((section) => section in (content as object))) {
    throw invalidArgument(
      `${where} holds no RabbitMQ definitions: it has none of ${sections.join(', ')}`,
      'connection',
    );
  }
  const { vhosts, policies, parameters, ...rest } = data;
  const operatorPolicies = parameters.flatMap((each) =>
    each ? [{ ...each.value, vhost: each.vhost, isOperator: true }] : [],
  );
  return {
    ...rest,
    vhosts: vhosts.map(({ name, default_queue_type, metadata }) => ({
      name,
      defaultQueueType: default_queue_type ?? metadata?.default_queue_type,
    })),
    policies: [...policies, ...operatorPolicies],
  };
}

async function readJson(path: string | URL): Promise<unknown> {
  let text: string;
  try {
    text = new TextDecoder('utf-8', { fatal: true }).decode(await readFile(path));
  } catch (error) {
    throw causedBy(error, 'INVALID_ARGUMENT', 'connection', `${path} cannot be read as UTF-8 text`);
  }
  try {
    return JSON.parse(text);
  } catch (error) {
    // V8 may quote the text around the fault, which could be a password.
    const reason = (error as Error).message
      .replace(/^(Unexpected token '\W').*/s, '$1')
      .replace(/^(Unexpected token '\w'|").*/s, 'a word is not in quotes');
    throw invalidArgument(`${path} is not valid JSON: ${reason}`, 'connection');
  }
}
