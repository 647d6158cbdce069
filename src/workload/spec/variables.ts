import { nearest } from './explain.js';

const VARIABLE = /\$\$\{|\$\{([A-Za-z_]\w*)(?::-([^}]*))?\}/g;

/** A password may hold @, # or /. Escapes that are already there are kept. */
const escapeForUrl = (value: string) => value.replace(/%(?![\da-f]{2})|[^%]+/gi, encodeURIComponent);

/** Fills in ${NAME} and ${NAME:-default}; $${ is a literal ${. Calls `unset` with a complaint for each that has no value. */
export function substitute(text: string, env: NodeJS.ProcessEnv, unset: (message: string) => void): string {
  const userInfo = /^\w+:\/\/.*@/.exec(text);
  return text.replace(VARIABLE, (_whole, name: string | undefined, fallback: string | undefined, at: number) => {
    if (name === undefined) return '${';
    const value = fallback === undefined ? env[name] : env[name] || fallback;
    if (value === undefined) {
      const guess = nearest(name, Object.keys(env));
      unset(
        `the variable ${name} is not set; ${guess ? `did you mean ${guess}?` : `set it, or write \${${name}:-default}`}`,
      );
      return '';
    }
    return userInfo && at < userInfo[0].length ? escapeForUrl(value) : value;
  });
}

/**
 * Braces end a value in YAML's { key: value } form, so `{ rate: ${RATE} }` would not parse. The braces of a variable
 * are swapped for private-use characters while the file is parsed, which keeps every position as it was.
 */
export const hideVariables = (source: string): string => source.replace(/\$\{([^{}\n]*)\}/g, '$\ue000$1\ue001');
export const showVariables = (text: string): string => text.replaceAll('\ue000', '{').replaceAll('\ue001', '}');
