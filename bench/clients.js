// Who takes part, and how each one's driver is built and started.
import { execFileSync } from 'node:child_process';
import { existsSync, mkdirSync } from 'node:fs';
import { join } from 'node:path';

export const CACHE = join(import.meta.dirname, '../.cache/bench');
const NATIVE = join(import.meta.dirname, 'native');

const BOTH = ['0-9-1', '1.0'];

export function execute(command, ...args) {
  mkdirSync(CACHE, { recursive: true });
  execFileSync(command, args, { cwd: NATIVE, stdio: 'pipe' });
}

function buildC(name, library, ...flags) {
  const program = join(CACHE, [name, ...flags].join(''));
  execute('cc', '-O2', ...flags, `${name}.c`, `-l${library}`, '-o', program);
  return [program];
}

function buildGo(name) {
  execute('go', 'build', '-C', 'go', '-buildvcs=false', '-o', join(CACHE, 'go-driver'));
  return [join(CACHE, 'go-driver'), name];
}

function buildJava() {
  const folder = join(CACHE, 'java');
  const classPath = `${folder}:${folder}/*`;
  if (!existsSync(folder))
    execute('mvn', '-q', '-f', 'java/pom.xml', 'dependency:copy-dependencies', `-DoutputDirectory=${folder}`);
  execute('javac', '-cp', classPath, '-d', folder, 'java/Driver.java');
  return ['java', '-XX:+UseSerialGC', '-cp', classPath, 'Driver'];
}

/** `build` returns the start of the driver's command line, and throws if what it `needs` is missing. */
export const clients = {
  amqpwire: { kind: 'ours', protocols: BOTH, module: 'amqpwire' },
  amqplib: { kind: 'node', protocols: ['0-9-1'], module: 'amqplib' },
  cloudamqp: { kind: 'node', protocols: ['0-9-1'], module: '@cloudamqp/amqp-client' },
  'rabbitmq-client': { kind: 'node', protocols: ['0-9-1'], module: 'rabbitmq-client' },
  rhea: { kind: 'node', protocols: ['1.0'], module: 'rhea' },
  librabbitmq: {
    kind: 'native',
    protocols: ['0-9-1'],
    needs: 'a C compiler and librabbitmq-dev',
    build: () => buildC('librabbitmq', 'rabbitmq'),
  },
  'librabbitmq-lent': {
    kind: 'native',
    protocols: ['0-9-1'],
    jobs: ['consume'],
    needs: 'a C compiler and librabbitmq-dev',
    build: () => buildC('librabbitmq', 'rabbitmq', '-DLENT'),
  },
  proton: {
    kind: 'native',
    protocols: ['1.0'],
    needs: 'a C compiler and libqpid-proton11-dev',
    build: () => buildC('proton', 'qpid-proton'),
  },
  // The JVM's compiler takes longer than V8's to settle.
  java: { kind: 'native', protocols: ['0-9-1'], needs: 'JDK 17 and Maven', build: buildJava, warmupFactor: 5 },
  'amqp091-go': { kind: 'native', protocols: ['0-9-1'], needs: 'Go', build: () => buildGo('amqp091-go') },
  'go-amqp': { kind: 'native', protocols: ['1.0'], needs: 'Go', build: () => buildGo('go-amqp') },
  socket: { kind: 'limit', protocols: BOTH },
  'socket-fresh': { kind: 'limit', protocols: BOTH, jobs: ['consume'] },
};

/** Builds a client's driver if it has one to build. Says so, and returns false, if it cannot. */
export function prepare(name) {
  const client = clients[name];
  try {
    client.command = client.build?.();
    return true;
  } catch (error) {
    const [reason] = `${error.stderr ?? ''}${error.message}`.split('\n');
    console.error(`Skipping ${name}: it needs ${client.needs} (${reason})`);
    return false;
  }
}

export function commandOf(spec, nodeArgs) {
  const { command, warmupFactor = 1 } = clients[spec.client];
  const { port, job, size, window, warmup, measure } = spec;
  if (command) return [...command, ...[port, job, size, window, warmup * warmupFactor, measure].map(String)];
  return [
    process.execPath,
    '--expose-gc',
    ...nodeArgs,
    join(import.meta.dirname, 'node/driver.js'),
    JSON.stringify(spec),
  ];
}
