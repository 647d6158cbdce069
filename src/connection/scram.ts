/**
 * SCRAM (RFC 5802 and RFC 7677), without channel binding. Each side proves that it knows the password, and neither
 * sends it. The server's proof comes as a last challenge or, on 1.0, with the outcome.
 */
import { AmqpError } from '../support/errors.js';
import type { SaslExchange } from './sasl.js';

/** Says that we have no channel binding, and ask for no other identity. */
const GS2_HEADER = 'n,,';
/** The server chooses how much work we do, and that work cannot be stopped. This is about a second of it. */
const MOST_ITERATIONS = 2_000_000;
const SERVER_FIRST = /^r=([^,]+),s=([A-Za-z\d+/]+={0,2}),i=([1-9]\d*)(?:,|$)/;

/** The tables C.1.2 and B.1 of RFC 3454. */
const OTHER_SPACES = /[\u00a0\u1680\u2000-\u200a\u202f\u205f\u3000]/g;
const INVISIBLES = /[\u00ad\u1806\u200b\u2060\ufeff]|\u034f|\u200c|\u200d|[\u180b-\u180d]|[\ufe00-\ufe0f]/g;

/** The mapping and normalising steps of RFC 4013. Characters that it prohibits are left for the server to refuse. */
function saslPrep(text: string): string {
  return text.replace(OTHER_SPACES, ' ').replace(INVISIBLES, '').normalize('NFKC');
}

function refused(reason: string): AmqpError {
  return new AmqpError('LOGIN_REFUSED', 'connection', `the SCRAM login failed: ${reason}`);
}

export function scram(
  digest: 'sha256' | 'sha512',
  { username, password }: { username: string; password: string },
  nonce: string = crypto.randomUUID(),
): SaslExchange {
  const { createHash, createHmac, pbkdf2, timingSafeEqual } = process.getBuiltinModule('node:crypto');
  const { promisify } = process.getBuiltinModule('node:util');
  const hmac = (key: Buffer, text: string): Buffer => createHmac(digest, key).update(text).digest();
  const clientFirst = `n=${saslPrep(username).replaceAll('=', '=3D').replaceAll(',', '=2C')},r=${nonce}`;
  let serverSignature: Buffer | undefined;
  let isProven = false;

  async function prove(serverFirst: string): Promise<string> {
    const [, nonces, salt = '', iterations] = SERVER_FIRST.exec(serverFirst) ?? [];
    if (nonces === undefined) throw refused("the broker's challenge is malformed, or needs an extension");
    if (!nonces.startsWith(nonce) || nonces === nonce) throw refused("the broker's nonce does not extend ours");
    if (Number(iterations) > MOST_ITERATIONS) throw refused(`the broker asks for over ${MOST_ITERATIONS} iterations`);
    const secret = new TextEncoder().encode(saslPrep(password));
    const size = createHash(digest).digest().length;
    const salted = await promisify(pbkdf2)(secret, Buffer.from(salt, 'base64'), Number(iterations), size, digest);
    const clientFinal = `c=${btoa(GS2_HEADER)},r=${nonces}`;
    const transcript = `${clientFirst},${serverFirst},${clientFinal}`;
    const clientKey = hmac(salted, 'Client Key');
    const proof = hmac(createHash(digest).update(clientKey).digest(), transcript);
    for (const [at, byte] of clientKey.entries()) proof[at] = (proof[at] as number) ^ byte;
    serverSignature = hmac(hmac(salted, 'Server Key'), transcript);
    return `${clientFinal},p=${proof.toString('base64')}`;
  }

  function verify(serverFinal: string): void {
    const [, error] = /^e=([\w-]{1,64})/.exec(serverFinal) ?? [];
    if (error !== undefined) throw refused(`the broker says ${error}`);
    const given = Buffer.from(/^v=([^,]*)/.exec(serverFinal)?.[1] ?? '', 'base64');
    isProven = given.length === serverSignature?.length && timingSafeEqual(given, serverSignature);
    if (!isProven) throw refused('the broker did not prove that it knows the password');
  }

  return {
    initialResponse: `${GS2_HEADER}${clientFirst}`,
    async respond(challenge) {
      if (serverSignature === undefined) return prove(String(challenge));
      verify(String(challenge));
      return '';
    },
    finish(additionalData) {
      if (!isProven) verify(String(additionalData ?? ''));
    },
  };
}
