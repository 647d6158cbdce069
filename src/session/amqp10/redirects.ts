import { type AmqpError, causedBy } from '../../support/errors.js';

export const MOST_REDIRECTS = 5;

/** Where a redirect points. What it leaves out stays as it was. */
export interface Destination {
  networkHost: string | undefined;
  port: number | undefined;
  /** What to tell the peer there, in `open`, SASL and TLS. */
  hostname: string | undefined;
  /** Not in the specification, but some brokers give it. */
  scheme: string | undefined;
  address: string | undefined;
}

/** Gives nothing unless the error is a redirect of this scope. */
export function destinationIn(error: AmqpError, scope: 'connection' | 'link'): Destination | undefined {
  if (error.brokerCode !== `amqp:${scope}:redirect` || error.scope !== scope) return undefined;
  const { info = {} } = error;
  const text = (name: string): string | undefined => (typeof info[name] === 'string' && info[name]) || undefined;
  return {
    networkHost: text('network-host'),
    port: info.port === undefined || info.port === null ? undefined : Number(info.port),
    hostname: text('hostname'),
    scheme: text('scheme'),
    address: text('address'),
  };
}

/** Makes a link. It asks `isRedirected` before it tells its owner of its end, and tells nothing if so. */
type Attempt<Link> = (isRedirected: (error?: AmqpError) => boolean) => Link;

/** Opens a link, and follows redirects to other addresses on the same connection. */
export async function openFollowing<Link extends { open(redirect?: string): Promise<void> }>(
  isHere: (destination: Destination) => boolean,
  attempt: Attempt<Link>,
): Promise<Link> {
  let address: string | undefined;
  for (let redirects = 0; ; redirects++) {
    let redirect: AmqpError | undefined;
    let isOpening = true;
    const link = attempt((error) => {
      if (isOpening && error !== undefined && destinationIn(error, 'link')) redirect = error;
      return redirect !== undefined;
    });
    await link.open(address).catch((error) => {
      if (redirect === undefined) throw error;
    });
    isOpening = false;
    if (redirect === undefined) return link;
    const to = destinationIn(redirect, 'link') as Destination;
    const unfollowed = (why: string): AmqpError => causedBy(redirect, 'NOT_FOUND', 'link', why);
    if (!isHere(to)) throw unfollowed('the link was redirected to another host, which needs a connection of its own');
    if (to.address === undefined) throw unfollowed('the link was redirected, but to no address');
    if (redirects === MOST_REDIRECTS) throw unfollowed(`the link was redirected more than ${MOST_REDIRECTS} times`);
    address = to.address;
  }
}
