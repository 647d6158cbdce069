import { z } from 'zod';
import { redactUrl } from '../../index.js';

/** What is wrong with the URL of a management API, if anything. It is never quoted, since it may hold a password. */
export function managementUrlProblem(text: string): string | undefined {
  if (!/^https?:\/\//i.test(text)) return 'expected a URL, such as http://user:password@host:15672';
  // With a raw / in the password, the user's name would be taken for the host.
  const escapesMissing = /^\w+:\/\/[^/?#\\]*[/?#\\].*@/s.test(text) || /%(?![\da-f]{2})/i.test(text);
  if (URL.canParse(text) && !escapesMissing) return undefined;
  return 'not a valid URL: check its port, and write / ? # % \\ in a password as %2F %3F %23 %25 %5C';
}

export const managementUrls = z.union([z.string().trim(), z.array(z.string().trim()).min(1)]).check((context) => {
  const message = [context.value].flat().map(managementUrlProblem).find(Boolean);
  if (message) context.issues.push({ code: 'custom', message, input: undefined });
});

/** Where the API's paths begin. People paste the address of the web page too, which ends in /#/queues or the like. */
export function apiRoot(text: string): string {
  const { origin, pathname } = new URL(text);
  return `${origin}${pathname.replace(/(\/api)?\/*$/, '')}/api/`;
}

function redactOne(text: string): string {
  const { protocol, username, host, pathname } = new URL(text);
  return `${protocol}//${username && `${username}@`}${host}${pathname.replace(/\/$/, '')}`;
}

/** Without passwords, fit to be shown. */
export const redactManagement = (urls: string | string[]): string | string[] =>
  typeof urls === 'string' ? redactOne(urls) : urls.map(redactOne);

/** The virtual host of a broker's URL. A WebSocket URL's path is not one. */
export function vhostOf(brokerUrl: string): string {
  const [, vhost = ''] = /^amqps?:\/\/[^/]*\/(.*)$/.exec(redactUrl(brokerUrl)) ?? [];
  return decodeURIComponent(vhost) || '/';
}
