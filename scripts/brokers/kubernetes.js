// A Kubernetes control plane on loopback, with no nodes: it admits a Job and makes its pods, and runs none of them.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { makeCertificates } from './certificates.js';
import { installFromConda } from './packages.js';
import { end, freePorts, HOST, isListening, launch, run } from './system.js';

const VERSION = '1.34.3';

export function install() {
  return installFromConda(
    `kubernetes-${VERSION}`,
    [`kubernetes-server=${VERSION}`, `kubernetes-client=${VERSION}`, 'etcd=3.4.16'],
    'It installs the Kubernetes API server: put it on the PATH.',
  );
}

function kubeconfig(port, { ca, clientCert, clientKey }) {
  return JSON.stringify({
    apiVersion: 'v1',
    kind: 'Config',
    clusters: [{ name: 'local', cluster: { server: `https://${HOST}:${port}`, 'certificate-authority': ca } }],
    users: [{ name: 'local', user: { 'client-certificate': clientCert, 'client-key': clientKey } }],
    contexts: [{ name: 'local', context: { cluster: 'local', user: 'local' } }],
    'current-context': 'local',
  });
}

export async function start(folder) {
  const bin = join(await install(), 'bin');
  const certificates = await makeCertificates(join(folder, 'tls'));
  const ports = await freePorts('etcd', 'peers', 'api');
  const config = join(folder, 'kubeconfig');
  writeFileSync(config, kubeconfig(ports.api, certificates));

  // With none of the user's environment, no program here can find a real cluster.
  const env = { HOME: folder };
  const kubectl = (...args) => run(join(bin, 'kubectl'), [`--kubeconfig=${config}`, ...args], { env });
  const answers = () => kubectl('get', '--raw=/readyz').then(Boolean, () => false);
  const processes = [];
  const stop = () => Promise.all(processes.map((launched) => end(launched)));
  async function boot(program, flags, isReady) {
    const args = Object.entries(flags).map(([name, value]) => `--${name}=${value}`);
    const log = join(folder, `${program}.log`);
    processes.push(await launch(join(bin, program), args, { env, cwd: folder, log, mark: folder, isReady }));
  }

  const [store, peers] = [ports.etcd, ports.peers].map((port) => `http://${HOST}:${port}`);
  const etcd = {
    'data-dir': join(folder, 'etcd'),
    'listen-client-urls': store,
    'advertise-client-urls': store,
    'listen-peer-urls': peers,
    'initial-advertise-peer-urls': peers,
    'initial-cluster': `default=${peers}`,
  };
  const apiServer = {
    'etcd-servers': store,
    'bind-address': HOST,
    'advertise-address': HOST,
    'secure-port': ports.api,
    'endpoint-reconciler-type': 'none',
    'service-cluster-ip-range': '10.0.0.0/24',
    'anonymous-auth': false,
    'client-ca-file': certificates.ca,
    'tls-cert-file': certificates.serverCert,
    'tls-private-key-file': certificates.serverKey,
    'service-account-issuer': `https://${HOST}:${ports.api}`,
    'service-account-key-file': certificates.serverKey,
    'service-account-signing-key-file': certificates.serverKey,
  };
  const controllers = {
    kubeconfig: config,
    controllers: 'job-controller,serviceaccount-controller',
    'leader-elect': false,
    'secure-port': 0,
  };
  try {
    await boot('etcd', etcd, () => isListening(ports.etcd));
    await boot('kube-apiserver', apiServer, answers);
    await boot('kube-controller-manager', controllers, () =>
      kubectl('get', 'serviceaccount', 'default').then(Boolean, () => false),
    );
  } catch (error) {
    await stop();
    throw error;
  }
  return { kubectl, stop };
}
