// biome-ignore-all lint/suspicious/noTemplateCurlyInString: workload files have variables of that form
import { mkdtempSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Ajv } from 'ajv';
import { describe, expect, test } from 'vitest';
import { parse } from 'yaml';
import { formatWorkloads, loadWorkloads, parseWorkloads, workloadJsonSchema } from '../../../src/workload/index.js';

const read = (text, options = {}) => parseWorkloads(text, { file: 'w.yaml', env: {}, ...options });
const one = (text, options = {}) => read(text, options)[0];

test('values mean what they say', () => {
  const workload = one(`
protocol: 1.0
topology: { queueType: Quorum, exchange: x, routingKey: 1.10, arguments: { x-max-length: 50k, x-max-length-bytes: 1MiB, ratio: 1.50 } }
publishers: { rate: 50_000, count: 1.1k, messageSize: 1KiB, confirms: no }
consumers: { failureRate: 5%, handlerTime: 1.5 MS, protocol: 0-9-1 }
messages: 2m
runFor: 2m
expect:
`);
  expect(workload).toMatchObject({
    protocol: '1.0',
    topology: {
      queueType: 'quorum',
      routingKey: '1.10',
      arguments: { 'x-max-length': 50_000, 'x-max-length-bytes': 2 ** 20, ratio: 1.5 },
    },
    publishers: { rate: 50_000, count: 1100, messageSize: 1024, confirms: false },
    consumers: { failureRate: 0.05, handlerTime: '1.5ms', protocol: '0-9-1' },
    messages: 2_000_000,
    runFor: '2m',
  });
});

test.each([
  ['name: a\npublishers:\n  count: 1\n  rat: 5', 'w.yaml:4: publishers.rat: unknown key; did you mean rate?'],
  ['name: a\nduration: 5s', 'w.yaml:2: duration: unknown key; did you mean runFor?'],
  ['copies: 2', 'w.yaml:1: copies: unknown key; did you mean topology.copies?'],
  ['consumers: { handler_time: 1ms }', 'did you mean handlerTime?'],
  ['expect: { colour: red }', 'the keys here are throughputAtLeast,'],
  ['\n\nrunFor: 30', 'w.yaml:3: runFor: 30 has no unit: write 30s for seconds or 30ms for milliseconds'],
  ['topology:\n  queueType: qourum', 'w.yaml:2: topology.queueType: "qourum" is not known; did you mean quorum?'],
  ['publishers:\n  rate: 1,500', 'w.yaml:2: publishers.rate: expected messages a second'],
  [
    'publishers:\n  rate:\n    - { rate: 5, for: 1s }\n    - { rate: 5, for: 3 }',
    'w.yaml:4: publishers.rate[1].for: 3 has no unit',
  ],
  ['publishers: { rate: [{ rate: 5 }] }', 'publishers.rate[0].for: is missing'],
  ['publishers: 4', 'expected keys and values, such as { count: 4 }'],
  ['publishers: { count: -1 }', '-1 is out of range'],
  ['publishers: { messageSize: 1GiB }', '1GiB is out of range'],
  ['publishers: { confirms: maybe }', 'publishers.confirms: expected true or false'],
  ['protocol: 0.10', 'expected 0-9-1 or 1.0'],
  ['name: a\nbroker: amqp://u:${SECRET}@h', 'w.yaml:2: broker: the variable SECRET is not set'],
  ['name: a\nname: b', 'w.yaml:2: Map keys must be unique'],
  ['# old line ends\rname: a\rwarmup: 5', 'w.yaml:3: warmup: 5 has no unit'],
  ['name:\u00a0a\nwarmup: 5s', 'w.yaml:1: this line has a no-break space'],
  ['name: *nothing', 'w.yaml: Unresolved alias'],
  ['name: a\n---\nname: b', 'list variations under workloads'],
  ['# nothing', 'w.yaml is empty'],
  ['- name: a', 'a workload is a set of keys and values'],
  ['workloads:\n  - name: a\n  - name: b\n    warmup: 5', 'w.yaml:4: workloads[1].warmup: 5 has no unit'],
  ['workloads:\n  - name: a\n  - name: a', 'w.yaml:3: workloads[1].name: two variations are called "a"'],
])('%j is refused with its line and a fix', (text, message) => {
  expect(() => read(text)).toThrow(message);
});

test('a mistake at the top of a suite is reported once', () => {
  expect(() => read('warmup: 5\nworkloads: [{ name: a }, { name: b }]')).toThrow(/^w.yaml:1: warmup: [^\n]*$/);
});

describe('variables', () => {
  test('are filled in, also between braces, with defaults for the unset and the empty', () => {
    const text = 'name: $${KEPT}\npublishers: { rate: ${RATE}, count: ${COUNT:-3}, confirms: ${CONFIRMS:-false} }';
    expect(one(text, { env: { RATE: '2k', COUNT: '' } })).toMatchObject({
      name: '${KEPT}',
      publishers: { rate: 2000, count: 3, confirms: false },
    });
  });

  test('cannot break the URL or the file that they are put in', () => {
    const env = { P: 'p@ss/#: 100%', NAME: 'a\nrunFor: 1h' };
    const workload = one('broker: amqp://load:${P}@host/v\nname: ${NAME}', { env });
    expect(decodeURIComponent(new URL(workload.broker).password)).toBe(env.P);
    expect(workload).toMatchObject({ name: env.NAME, runFor: '10s' });
  });

  test('a near miss is suggested, and one that a flag overrides need not be set', () => {
    expect(() => read('name: ${PASWORD}', { env: { PASSWORD: 'x' } })).toThrow('did you mean PASSWORD?');
    expect(one('broker: ${URL}', { overrides: { broker: 'amqp://h' } }).broker).toBe('amqp://h');
  });
});

test.each([
  'broker: "amqp://u:hunter2@h\nname: a',
  'broker: u:hunter2@h',
  'broker: [amqp://u:hunter2@h, 5]',
  'broker: { amqp://u:hunter2@h }',
  'amqp://u:hunter2@h: 1',
  'protocol: amqp://u:hunter2@h',
])('the error for %j shows no password', (text) =>
  expect(() => read(text)).toThrow(expect.objectContaining({ message: expect.not.stringContaining('hunter2') })),
);

test('variations merge over the top level, and overrides over both', () => {
  const text = `
publishers: { count: 2, rate: [{ rate: 1, for: 1s }, { rate: 2, for: 1s }], headers: { a: 1 } }
workloads:
  - publishers: { rate: [{ rate: 9, for: 3s }], headers: { b: 2 } }
  - { name: plain, publishers: { count: 5, rate: } }`;
  const [first, second] = read(text, { overrides: { publishers: { count: 7 } } });
  expect(first).toMatchObject({
    name: 'run-1',
    runFor: '3s',
    publishers: { count: 7, rate: [{ rate: 9 }], headers: { a: 1, b: 2 } },
  });
  expect(second).toMatchObject({ name: 'plain', publishers: { count: 7, rate: 'unlimited', headers: { a: 1 } } });
});

test('a file with a byte order mark and CRLF reads as a clean one, and finds its body file beside it', async () => {
  const folder = mkdtempSync(join(tmpdir(), 'workload-'));
  const save = (content) => {
    writeFileSync(join(folder, 'w.json'), content);
    return loadWorkloads(join(folder, 'w.json'));
  };
  const [workload] = await save('\ufeff{\r\n\t"publishers": { "body": { "file": "order.json" } }\r\n}\r\n');
  expect(workload.publishers.body).toEqual({ file: join(folder, 'order.json') });
  await expect(save(Buffer.from('\ufeffname: a', 'utf16le'))).rejects.toThrow('save it as UTF-8');
  await expect(save('#'.repeat(2 ** 20 + 1))).rejects.toThrow('larger than 1 MiB');
});

describe('the examples and the JSON Schema', () => {
  const shipped = JSON.parse(readFileSync('schema/workload.schema.json', 'utf8'));
  const valid = new Ajv({ strict: false, validateFormats: false }).compile(shipped);

  test('the shipped schema is the current one (node scripts/workload-schema.js), and refuses an unknown key', () => {
    expect(shipped).toEqual(workloadJsonSchema());
    expect(valid({ publishers: { rat: 1 } })).toBe(false);
    expect(valid({ topology: { queueType: 'lazy' } })).toBe(false);
  });

  test.each(readdirSync('examples/workloads'))('%s fits the schema, and reads back as it is printed', (name) => {
    const text = readFileSync(join('examples/workloads', name), 'utf8');
    expect(valid(parse(text)), JSON.stringify(valid.errors)).toBe(true);
    const workloads = read(text, { overrides: { broker: 'amqp://host:5672' } });
    expect(read(formatWorkloads(workloads))).toEqual(workloads);
    expect(read(formatWorkloads(workloads, 'json'))).toEqual(workloads);
  });
});
