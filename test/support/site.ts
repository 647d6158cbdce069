// Helpers for scenarios that run alike on the embedded broker and on the real ones.
import { spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { afterAll, beforeAll, describe, expect, onTestFinished } from 'vitest';
import { connect } from '../../src/index.js';
import { startProxy } from './proxy.js';

export const CLI = resolve('dist/cli/main.js');
export const eventually = (read) => expect.poll(read, { timeout: 25_000, interval: 20 });

export function scratchFolder() {
  const folder = mkdtempSync(join(tmpdir(), 'amqpwire-test-'));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

/** A running program. Its input is closed unless `input` is null. */
export function launch(program, args, { input = '', env = {}, stdout = 'pipe', cwd = undefined } = {}) {
  const child = spawn(program, args, { env: { ...process.env, ...env }, stdio: ['pipe', stdout, 'pipe'], cwd });
  onTestFinished(() => void child.kill('SIGKILL'));
  child.stdin.on('error', () => {});
  if (input !== null) child.stdin.end(input);
  const chunks = { stdout: [], stderr: [] };
  for (const name of ['stdout', 'stderr']) child[name]?.on('data', (chunk) => chunks[name].push(chunk));
  const text = (name) => Buffer.concat(chunks[name]).toString();
  const lines = () => text('stdout').split('\n').slice(0, -1);
  const ended = once(child, 'close').then(([code]) => ({
    code,
    bytes: Buffer.concat(chunks.stdout),
    lines: lines(),
    stderr: text('stderr'),
  }));
  return { child, ended, lines, stderr: () => text('stderr') };
}

/** One broker, by one protocol. What a test opens or declares here is gone when the test ends. */
export class Site {
  url: string;
  readonly protocol;
  /** The brokers other than RabbitMQ have only plain queues. */
  readonly isJms: boolean;

  constructor(url, protocol, isJms = false) {
    this.url = url;
    this.protocol = protocol;
    this.isJms = isJms;
  }

  async open(options = {}, url = this.url) {
    const errors = [];
    const recovery = { minDelay: 10, maxDelay: 100 };
    const onError = (error) => errors.push(error);
    const connection = await connect(url, { protocol: this.protocol, recovery, onError, ...options });
    onTestFinished(() => connection.close({ timeout: 500 }));
    return { connection, session: await connection.openSession(), errors };
  }

  async proxy() {
    const proxy = await startProxy(this.url);
    onTestFinished(() => proxy.close());
    return proxy;
  }

  /** A fresh name for a queue, its parking queue and an exchange. */
  name() {
    const name = `everyday-${randomUUID().slice(0, 13)}`;
    onTestFinished(() =>
      this.withSession(async (session) => {
        for (const queue of [name, `${name}.parked`]) await session.deleteQueue(queue).catch(() => {});
        await session.deleteExchange(name).catch(() => {});
      }),
    );
    return name;
  }

  /** A fresh queue that holds these messages or bodies. */
  async queue(messages = [], options = {}) {
    const queue = this.name();
    await this.withSession((session) => session.declareQueue(queue, this.isJms ? {} : options));
    if (messages.length > 0) await this.send({ queue }, messages);
    return queue;
  }

  send(target, messages) {
    const whole = (message) => (typeof message === 'string' || Buffer.isBuffer(message) ? { body: message } : message);
    return this.withSession(async (session) => {
      const publisher = await session.publisher(target);
      await Promise.all(messages.map((message) => publisher.send(whole(message))));
    });
  }

  /** Takes the next `count` deliveries from a queue. */
  take(queue, count) {
    return this.withSession(async (session) => {
      const taken = [];
      for await (const delivery of session.messages({ queue }, { prefetch: Math.min(count, 1000) })) {
        delivery.accept();
        if (taken.push(delivery) === count) break;
      }
      return taken;
    });
  }

  /** The bodies left in a queue that nobody consumes: all that come before a marker. */
  async left(queue) {
    if (!this.isJms) {
      await eventually(() => this.withSession(async (own) => (await own.checkQueue(queue)).consumerCount)).toBe(0);
    }
    await this.send({ queue }, ['the end']);
    return this.withSession(async (session) => {
      const bodies = [];
      for await (const delivery of session.messages({ queue })) {
        delivery.accept();
        if (String(delivery.message.body) === 'the end') break;
        bodies.push(String(delivery.message.body));
      }
      return bodies;
    });
  }

  /** Starts `amqpwire`, with this broker in AMQP_URL. */
  cli(args, options = {}) {
    const env = { AMQP_URL: this.url, ...options.env };
    return launch(process.execPath, [CLI, ...args, '--protocol', this.protocol], { ...options, env });
  }

  async withSession(use) {
    const connection = await connect(this.url, { protocol: this.protocol });
    try {
      return await use(await connection.openSession());
    } finally {
      await connection.close();
    }
  }
}

/** Declares the scenarios once for each protocol. */
export function onEmbeddedBroker(scenarios: (site: Site) => void, protocols = ['0-9-1', '1.0']) {
  describe.each(protocols)('%s', (protocol) => {
    const site = new Site(undefined, protocol);
    let broker;
    beforeAll(async () => {
      broker = await (await import('../../src/broker/index.js')).startBroker();
      site.url = broker.url;
    });
    afterAll(() => broker.close());
    scenarios(site);
  });
}
