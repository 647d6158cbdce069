import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { run } from './system.js';

/** The client certificate's common name, and so the user that EXTERNAL logs in as. */
export const CLIENT_NAME = 'certified';
export const KEY_STORE_PASSWORD = 'throwaway';

/** Makes a private authority, with one server and one client certificate, and resolves to the files' paths. */
export async function makeCertificates(folder, serverNames = 'DNS:localhost,IP:127.0.0.1') {
  mkdirSync(folder, { recursive: true });
  const openssl = (command) => run('openssl', command.split(' '), { cwd: folder });
  const issue = (file, name, options) =>
    openssl(
      `req -x509 -newkey rsa:2048 -nodes -days 365 -keyout ${file}.key -out ${file}.pem -subj /CN=${name} ${options}`,
    );
  const leaf = '-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE';

  await issue('ca', 'amqpwire-test-authority', '-addext keyUsage=keyCertSign');
  await Promise.all([
    issue('server', 'server', `${leaf} -addext extendedKeyUsage=serverAuth -addext subjectAltName=${serverNames}`),
    issue('client', CLIENT_NAME, `${leaf} -addext extendedKeyUsage=clientAuth`),
  ]);
  await openssl(`pkcs12 -export -in server.pem -inkey server.key -out server.p12 -passout pass:${KEY_STORE_PASSWORD}`);
  return {
    ca: join(folder, 'ca.pem'),
    serverCert: join(folder, 'server.pem'),
    serverKey: join(folder, 'server.key'),
    serverKeyStore: join(folder, 'server.p12'),
    clientCert: join(folder, 'client.pem'),
    clientKey: join(folder, 'client.key'),
  };
}
