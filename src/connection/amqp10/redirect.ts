import { destinationIn, MOST_REDIRECTS } from '../../session/amqp10/redirects.js';
import { AmqpError, type ErrorCode } from '../../support/errors.js';
import { isSecure, type Settings } from '../options.js';
import { isScheme } from '../url.js';

/**
 * The settings for the place that a broker has sent us to, or nothing if the error is no redirect. The credentials and
 * the TLS settings go along. Throws if the redirect must not be followed.
 */
export function redirected(settings: Settings, error: AmqpError): Settings | undefined {
  const to = destinationIn(error, 'connection');
  if (to === undefined) return undefined;
  const { url, options, redirects } = settings;
  const { networkHost: host = url.host, port = url.port, hostname = options.hostname } = to;
  const scheme = to.scheme?.toLowerCase() ?? url.scheme;
  const unfollowed = (code: ErrorCode, why: string): AmqpError =>
    new AmqpError(code, 'connection', `the broker's redirect was not followed: ${why}`, { cause: error });
  if (!isScheme(scheme) || !/^[\w.:-]+$/.test(host) || !Number.isInteger(port) || port < 1 || port > 65_535) {
    throw unfollowed('CONNECT_FAILED', 'its host, port or scheme makes no sense');
  }
  const parameters = new URLSearchParams(url.parameters);
  if (to.hostname !== undefined && !parameters.has('server_name_indication')) {
    parameters.set('server_name_indication', to.hostname);
  }
  const target = { ...url, scheme, host, port, parameters };
  if (isSecure(url) && !isSecure(target)) throw unfollowed('TLS_FAILED', `it leads from TLS to plain ${scheme}://`);
  if (redirects === MOST_REDIRECTS) throw unfollowed('CONNECT_FAILED', `there have been ${redirects} in a row`);
  return { ...settings, url: target, options: { ...options, hostname }, redirects: redirects + 1 };
}
