// Programs from Maven Central and conda-forge, installed once in the user's cache. Each call resolves to the folder.
import { createHash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { cached, run } from './system.js';

/** The jars that NAME/pom.xml lists. */
export function installJars(name, missing) {
  const pom = fileURLToPath(new URL(`${name}/pom.xml`, import.meta.url));
  const digest = createHash('sha256').update(readFileSync(pom)).digest('hex').slice(0, 8);
  const copyJars = ['--batch-mode', '--quiet', '--file', pom, 'dependency:copy-dependencies'];
  return cached(`${name}-${digest}`, (jars) =>
    run('mvn', [...copyJars, '-DincludeScope=runtime', `-DoutputDirectory=${jars}`], { missing }),
  );
}

export function installFromConda(name, packages, missing) {
  const wanted = ['--override-channels', '--channel', 'conda-forge', ...packages];
  return cached(name, (prefix) =>
    run('micromamba', ['create', '--yes', '--quiet', '--prefix', prefix, ...wanted], { missing }),
  );
}
