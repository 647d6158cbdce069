import { HOST } from './system.js';

const ERLANG_HOST = `{${HOST.replaceAll('.', ',')}}`;
const LOOPBACK_DISTRIBUTION = `-start_epmd false -kernel inet_dist_use_interface ${ERLANG_HOST}`;
// Erlang's schedulers spin while they wait for work, which takes CPU from the client under test.
const NO_BUSY_WAIT = '+sbwt none +sbwtdcpu none +sbwtdio none';

const PLUGINS = ['rabbitmq_management', 'rabbitmq_auth_mechanism_ssl', 'rabbitmq_auth_backend_oauth2'];
const VERSION_4_SETTINGS = `
auth_mechanisms.3 = ANONYMOUS
session_max_per_connection = 2100
link_max_per_session = 2100
`;

/** The files that configure a node, by name. */
export function configFiles({ version, ports, certificates, tokenKey }, members, extraConfig) {
  const peers = members.map((member, i) => `cluster_formation.classic_config.nodes.${i + 1} = ${member.nodeName}`);
  // Before version 4, AMQP 1.0 is a plugin, and there is no ANONYMOUS.
  const isVersion3 = version.startsWith('3.');
  const plugins = isVersion3 ? [...PLUGINS, 'rabbitmq_amqp1_0'] : PLUGINS;
  return {
    enabled_plugins: `[${plugins.join(', ')}].\n`,
    'rabbitmq.conf': `
listeners.tcp.1 = ${HOST}:${ports.amqp}
listeners.ssl.1 = ${HOST}:${ports.tls}
ssl_options.cacertfile = ${certificates.ca}
ssl_options.certfile = ${certificates.serverCert}
ssl_options.keyfile = ${certificates.serverKey}
ssl_options.verify = verify_peer
ssl_options.fail_if_no_peer_cert = false
ssl_cert_login_from = common_name

auth_mechanisms.1 = PLAIN
auth_mechanisms.2 = AMQPLAIN
auth_mechanisms.4 = EXTERNAL
auth_mechanisms.5 = RABBIT-CR-DEMO
auth_backends.1 = internal
auth_backends.2 = rabbit_auth_backend_oauth2
${isVersion3 ? '' : VERSION_4_SETTINGS}
management.tcp.ip = ${HOST}
management.tcp.port = ${ports.management}
management.disable_stats = true
management_agent.disable_metrics_collector = true

log.console = true
log.console.level = warning
log.file = false

${peers.length > 1 ? peers.join('\n') : ''}
${extraConfig}
`,
    // rabbitmq.conf has no way to give a symmetric signing key.
    'advanced.config': `[{rabbitmq_auth_backend_oauth2, [
  {resource_server_id, <<"rabbitmq">>},
  {key_config, [
    {default_key, <<"test">>},
    {signing_keys, #{<<"test">> => {map, #{<<"kty">> => <<"oct">>, <<"alg">> => <<"HS256">>, <<"k">> => <<"${tokenKey}">>}}}}
  ]}
]}].
`,
  };
}

/** The whole environment of a node and its tools: the user's own RABBITMQ_ variables must not reach them. */
export function environment({ home, folder, nodeName, ports }) {
  return {
    PATH: `${home}/bin:${process.env.PATH}`,
    HOME: folder,
    LANG: 'C.UTF-8',
    ERL_EPMD_PORT: String(ports.epmd),
    ERL_EPMD_ADDRESS: HOST,
    RABBITMQ_NODENAME: nodeName,
    RABBITMQ_DIST_PORT: String(ports.distribution),
    RABBITMQ_CONFIG_FILE: `${folder}/rabbitmq.conf`,
    RABBITMQ_ADVANCED_CONFIG_FILE: `${folder}/advanced.config`,
    RABBITMQ_ENABLED_PLUGINS_FILE: `${folder}/enabled_plugins`,
    RABBITMQ_MNESIA_BASE: `${folder}/data`,
    RABBITMQ_LOG_BASE: `${folder}/log`,
    RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS: `${NO_BUSY_WAIT} ${LOOPBACK_DISTRIBUTION}`,
    RABBITMQ_CTL_ERL_ARGS: `${NO_BUSY_WAIT} ${LOOPBACK_DISTRIBUTION}`,
    // Makes the start script exec the VM rather than fork it, so that the process id we hold is the broker's.
    RUNNING_UNDER_SYSTEMD: 'true',
  };
}
