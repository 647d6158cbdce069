import { mkdtempSync, readFileSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { KEY_STORE_PASSWORD, makeCertificates } from '../../scripts/brokers/certificates.js';
import { discard } from '../../scripts/brokers/index.js';
import { artemis } from '../../scripts/brokers/java.js';
import { freePorts, HOST, launch, run } from '../../scripts/brokers/system.js';

const SOURCES = resolve('scripts/brokers/artemis');
const LOGIN = `scram {
  org.apache.activemq.artemis.spi.core.security.jaas.SCRAMPropertiesLoginModule required
    org.apache.activemq.jaas.properties.user="users" org.apache.activemq.jaas.properties.role="roles";
};`;

/** An Artemis whose plain port takes only SCRAM-SHA-256, and whose TLS port only EXTERNAL. */
export async function startStrictArtemis() {
  const folder = mkdtempSync(join(tmpdir(), 'amqpwire-broker-'));
  const certificates = await makeCertificates(join(folder, 'tls'));
  const trust = `-importcert -noprompt -file tls/ca.pem -keystore trust.p12 -storepass ${KEY_STORE_PASSWORD}`;
  await run('keytool', trust.split(' '), { cwd: folder });
  const ports = await freePorts('amqp', 'tls');
  const external = `needClientAuth=true;trustStorePath=trust.p12;trustStorePassword=${KEY_STORE_PASSWORD}`;
  const configuration = readFileSync(join(SOURCES, 'broker.xml'), 'utf8')
    // The SASL exchange is the whole check: the launcher's own wants a password, which neither mechanism sends.
    .replace('</name>', '</name><security-enabled>false</security-enabled>')
    .replace(/\$\{amqp\.port\}\?/, `${ports.amqp}?saslMechanisms=SCRAM-SHA-256;saslLoginConfigScope=scram;`)
    .replace(/\$\{tls\.port\}\?/, `${ports.tls}?saslMechanisms=EXTERNAL;${external};`)
    .replace(/\$\{\S+keyStorePassword\}/, KEY_STORE_PASSWORD);
  const files = { 'broker.xml': configuration, 'login.config': LOGIN, users: 'guest=guest', roles: 'everyone=guest' };
  for (const [name, text] of Object.entries(files)) writeFileSync(join(folder, name), text);

  const log = join(folder, 'broker.log');
  const args = [
    ...['-Xmx256m', `-Djava.security.auth.login.config=${join(folder, 'login.config')}`],
    ...['--class-path', join(await artemis.install(), '*'), join(SOURCES, 'Launcher.java')],
    pathToFileURL(join(folder, 'broker.xml')).href,
  ];
  const isReady = () => /^ready$/m.test(readFileSync(log, 'utf8'));
  const server = await launch('java', args, { cwd: folder, log, mark: folder, isReady });
  return {
    url: `amqp://guest:guest@${HOST}:${ports.amqp}`,
    tlsUrl: `amqps://guest:guest@localhost:${ports.tls}`,
    certificates,
    stop: () => discard([{ processes: { server } }], folder),
  };
}
