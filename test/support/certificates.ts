import { readFileSync } from 'node:fs';

export { makeCertificates } from '../../scripts/brokers/certificates.js';

/** Options for node:tls that trust the private authority and present its client certificate. */
export function clientTls({ ca, clientCert, clientKey }) {
  return { ca: readFileSync(ca), cert: readFileSync(clientCert), key: readFileSync(clientKey) };
}
