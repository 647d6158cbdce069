/** Every composite type, declared once. The types, the general codec and the arbitraries follow from this table. */
import type { Table, Typed, Value } from '../values.js';

interface FieldValues {
  boolean: boolean;
  ubyte: number;
  ushort: number;
  uint: number;
  ulong: number | bigint;
  timestamp: Date | Typed;
  string: string;
  symbol: string;
  binary: Uint8Array;
  /** On the wire: null, one symbol, or an array of them. */
  symbols: readonly string[];
  /** A map with symbols for keys. */
  fields: Table;
  any: Value;
  error: Composite<'error'>;
  source: Composite<'source'>;
  target: Composite<'target' | 'coordinator'>;
  outcome: Outcome;
  state: DeliveryState;
}

export type FieldType = keyof FieldValues;

/** A `!` marks a mandatory field. */
type FieldSpec = FieldType | `${FieldType}!`;

export interface Field {
  name: string;
  type: FieldType;
  mandatory: boolean;
}

export interface Definition<Fields = unknown> {
  code: number;
  fields: Fields;
  layout: Field[];
}

function composite<const Fields extends Record<string, string>>(code: number, fields: Fields): Definition<Fields> {
  const layout = Object.entries(fields).map(([name, spec]) => ({
    name,
    type: spec.replace('!', '') as FieldType,
    mandatory: spec.endsWith('!'),
  }));
  return { code, fields, layout };
}

const extensions = { offeredCapabilities: 'symbols', desiredCapabilities: 'symbols', properties: 'fields' } as const;
const terminus = {
  address: 'string',
  durable: 'uint',
  expiryPolicy: 'symbol',
  timeout: 'uint',
  dynamic: 'boolean',
  dynamicNodeProperties: 'fields',
} as const;

export const composites = {
  open: composite(0x10, {
    containerId: 'string!',
    hostname: 'string',
    maxFrameSize: 'uint',
    channelMax: 'ushort',
    idleTimeOut: 'uint',
    outgoingLocales: 'symbols',
    incomingLocales: 'symbols',
    ...extensions,
  }),
  begin: composite(0x11, {
    remoteChannel: 'ushort',
    nextOutgoingId: 'uint!',
    incomingWindow: 'uint!',
    outgoingWindow: 'uint!',
    handleMax: 'uint',
    ...extensions,
  }),
  attach: composite(0x12, {
    name: 'string!',
    handle: 'uint!',
    role: 'boolean!',
    sndSettleMode: 'ubyte',
    rcvSettleMode: 'ubyte',
    source: 'source',
    target: 'target',
    unsettled: 'any',
    incompleteUnsettled: 'boolean',
    initialDeliveryCount: 'uint',
    maxMessageSize: 'ulong',
    ...extensions,
  }),
  flow: composite(0x13, {
    nextIncomingId: 'uint',
    incomingWindow: 'uint!',
    nextOutgoingId: 'uint!',
    outgoingWindow: 'uint!',
    handle: 'uint',
    deliveryCount: 'uint',
    linkCredit: 'uint',
    available: 'uint',
    drain: 'boolean',
    echo: 'boolean',
    properties: 'fields',
  }),
  transfer: composite(0x14, {
    handle: 'uint!',
    deliveryId: 'uint',
    deliveryTag: 'binary',
    messageFormat: 'uint',
    settled: 'boolean',
    more: 'boolean',
    rcvSettleMode: 'ubyte',
    state: 'state',
    resume: 'boolean',
    aborted: 'boolean',
    batchable: 'boolean',
  }),
  disposition: composite(0x15, {
    role: 'boolean!',
    first: 'uint!',
    last: 'uint',
    settled: 'boolean',
    state: 'state',
    batchable: 'boolean',
  }),
  detach: composite(0x16, { handle: 'uint!', closed: 'boolean', error: 'error' }),
  end: composite(0x17, { error: 'error' }),
  close: composite(0x18, { error: 'error' }),
  error: composite(0x1d, { condition: 'symbol!', description: 'string', info: 'fields' }),

  received: composite(0x23, { sectionNumber: 'uint!', sectionOffset: 'ulong!' }),
  accepted: composite(0x24, {}),
  rejected: composite(0x25, { error: 'error' }),
  released: composite(0x26, {}),
  modified: composite(0x27, { deliveryFailed: 'boolean', undeliverableHere: 'boolean', messageAnnotations: 'fields' }),

  source: composite(0x28, {
    ...terminus,
    distributionMode: 'symbol',
    filter: 'fields',
    defaultOutcome: 'outcome',
    outcomes: 'symbols',
    capabilities: 'symbols',
  }),
  target: composite(0x29, { ...terminus, capabilities: 'symbols' }),
  'delete-on-close': composite(0x2b, {}),
  'delete-on-no-links': composite(0x2c, {}),
  'delete-on-no-messages': composite(0x2d, {}),
  'delete-on-no-links-or-messages': composite(0x2e, {}),

  coordinator: composite(0x30, { capabilities: 'symbols' }),
  declare: composite(0x31, { globalId: 'any' }),
  discharge: composite(0x32, { txnId: 'binary!', fail: 'boolean' }),
  declared: composite(0x33, { txnId: 'binary!' }),
  'transactional-state': composite(0x34, { txnId: 'binary!', outcome: 'outcome' }),

  'sasl-mechanisms': composite(0x40, { saslServerMechanisms: 'symbols!' }),
  'sasl-init': composite(0x41, { mechanism: 'symbol!', initialResponse: 'binary', hostname: 'string' }),
  'sasl-challenge': composite(0x42, { challenge: 'binary!' }),
  'sasl-response': composite(0x43, { response: 'binary!' }),
  'sasl-outcome': composite(0x44, { code: 'ubyte!', additionalData: 'binary' }),

  header: composite(0x70, {
    durable: 'boolean',
    priority: 'ubyte',
    ttl: 'uint',
    firstAcquirer: 'boolean',
    deliveryCount: 'uint',
  }),
  properties: composite(0x73, {
    messageId: 'any',
    userId: 'binary',
    to: 'string',
    subject: 'string',
    replyTo: 'string',
    correlationId: 'any',
    contentType: 'symbol',
    contentEncoding: 'symbol',
    absoluteExpiryTime: 'timestamp',
    creationTime: 'timestamp',
    groupId: 'string',
    groupSequence: 'uint',
    replyToGroupId: 'string',
  }),
};

/** The message sections that describe one value rather than a list of fields. */
export const valueSections = {
  'delivery-annotations': { code: 0x71, source: 'map' },
  'message-annotations': { code: 0x72, source: 'map' },
  'application-properties': { code: 0x74, source: 'map' },
  data: { code: 0x75, source: 'binary' },
  'amqp-sequence': { code: 0x76, source: 'list' },
  'amqp-value': { code: 0x77, source: '*' },
  footer: { code: 0x78, source: 'map' },
} as const;

const outcomes = ['accepted', 'rejected', 'released', 'modified', 'declared'] as const;

/** Which composites may stand in which place. */
export const kinds = {
  performative: ['open', 'begin', 'attach', 'flow', 'transfer', 'disposition', 'detach', 'end', 'close'],
  sasl: ['sasl-mechanisms', 'sasl-init', 'sasl-challenge', 'sasl-response', 'sasl-outcome'],
  error: ['error'],
  source: ['source'],
  target: ['target', 'coordinator'],
  outcome: outcomes,
  state: [...outcomes, 'received', 'transactional-state'],
} as const;

export type CompositeKind = keyof typeof composites;

type Values<Fields> = {
  -readonly [Name in keyof Fields as Fields[Name] extends FieldType ? never : Name]: ValueOf<Fields[Name]>;
} & {
  -readonly [Name in keyof Fields as Fields[Name] extends FieldType ? Name : never]?: ValueOf<Fields[Name]> | undefined;
};
type ValueOf<Spec> = Spec extends FieldSpec
  ? FieldValues[Spec extends `${infer Type extends FieldType}!` ? Type : Spec & FieldType]
  : never;

/** A field that is null or absent on the wire is absent here: apply the specification's default with `??`. */
export type Composite<Kind extends CompositeKind = CompositeKind> = {
  [K in Kind]: { kind: K } & Values<(typeof composites)[K]['fields']>;
}[Kind];

export type Performative = Composite<(typeof kinds.performative)[number]>;
export type SaslPerformative = Composite<(typeof kinds.sasl)[number]>;
export type Outcome = Composite<(typeof kinds.outcome)[number]>;
export type DeliveryState = Composite<(typeof kinds.state)[number]>;

/** The values of `role` in an attach or a disposition. */
export const SENDER = false;
export const RECEIVER = true;
