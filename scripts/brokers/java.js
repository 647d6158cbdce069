// The brokers in Java: jars listed in a pom.xml, run by a one-file launcher from a configuration file.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { KEY_STORE_PASSWORD, makeCertificates } from './certificates.js';
import { installJars } from './packages.js';
import { freePorts, HOST, launch } from './system.js';

const JVM_OPTIONS = ['-Xmx768m', '-XX:+UseSerialGC', '-Dorg.slf4j.simpleLogger.defaultLogLevel=warn'];
const beside = (path) => fileURLToPath(new URL(path, import.meta.url));

/** `listeners` maps each URL that the broker offers to its scheme and the name of its port in the configuration. */
function javaBroker(product, configuration, listeners) {
  function install() {
    return installJars(
      product,
      `Install Maven and a JDK (17 or later), or set AMQPWIRE_${product.toUpperCase()}_URL to a broker of your own.`,
    );
  }

  async function start(folder) {
    const jars = await install();
    const certificates = await makeCertificates(join(folder, 'tls'));
    const ports = await freePorts(...new Set(Object.values(listeners).map(([, port]) => port)));
    const log = join(folder, 'broker.log');
    const args = [
      ...JVM_OPTIONS,
      ...Object.entries(ports).map(([name, port]) => `-D${name}.port=${port}`),
      `-Djavax.net.ssl.keyStore=${certificates.serverKeyStore}`,
      `-Djavax.net.ssl.keyStorePassword=${KEY_STORE_PASSWORD}`,
      ...[
        '--class-path',
        join(jars, '*'),
        beside(`${product}/Launcher.java`),
        pathToFileURL(beside(configuration)).href,
      ],
    ];
    const isReady = () => /^ready$/m.test(readFileSync(log, 'utf8'));
    const server = await launch('java', args, { cwd: folder, log, mark: folder, isReady });
    const urls = Object.entries(listeners).map(([key, [scheme, port]]) => {
      const host = scheme === 'amqps' || scheme === 'wss' ? 'localhost' : HOST;
      return [key, `${scheme}://guest:guest@${host}:${ports[port]}`];
    });
    return { ...Object.fromEntries(urls), folder, ports, certificates, processes: { server } };
  }

  return { install, start };
}

export const activemq = javaBroker('activemq', 'activemq/activemq.xml', {
  url: ['amqp', 'amqp'],
  tlsUrl: ['amqps', 'tls'],
  wsUrl: ['ws', 'ws'],
  wssUrl: ['wss', 'wss'],
});

export const activemqMirror = javaBroker('activemq', '../../examples/activemq-mirror/activemq.xml', {
  url: ['amqp', 'amqp'],
});

// An Artemis acceptor recognises a WebSocket handshake by itself.
export const artemis = javaBroker('artemis', 'artemis/broker.xml', {
  url: ['amqp', 'amqp'],
  tlsUrl: ['amqps', 'tls'],
  wsUrl: ['ws', 'amqp'],
  wssUrl: ['wss', 'tls'],
});

// With its login as shipped, which takes PLAIN only over TLS. Its memory store would refuse durable messages.
export const qpid = javaBroker('qpid', 'qpid/config.json', { url: ['amqp', 'amqp'] });
