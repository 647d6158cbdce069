// Bundles src/ into dist/. A few large files load much faster than a hundred small ones, and constants are inlined.
import { execFileSync } from 'node:child_process';
import { chmodSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { basename, dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { build } from 'rolldown';

process.chdir(fileURLToPath(new URL('..', import.meta.url)));

const exported = ['index', 'codec', 'broker/index', 'workload/index', 'testing/index'];
const workers = ['broker/worker', 'workload/scale/worker'];
/** As installed, these are hundreds of files, most of which the command never calls. */
const inCommand = ['commander', 'fastest-levenshtein', 'yaml', 'zod'];
const { dependencies, peerDependencies } = JSON.parse(readFileSync('package.json', 'utf8'));
const packages = Object.keys({ ...dependencies, ...peerDependencies });

/** `inlined` names the packages to take into the bundle. */
function bundle(entries, inlined, output) {
  return build({
    input: Object.fromEntries(entries.map((name) => [name, `src/${name}.ts`])),
    platform: 'node',
    external: (id) =>
      id.startsWith('node:') || packages.some((name) => name === id.split('/')[0] && !inlined.includes(name)),
    onwarn(warning) {
      if (warning.code === 'UNRESOLVED_IMPORT') throw new Error(warning.message);
    },
    // The global is a getter, which costs more than many of the calls made through it.
    transform: { inject: { Buffer: ['node:buffer', 'Buffer'] } },
    optimization: { inlineConst: { mode: 'all', pass: 3 } },
    output: {
      dir: 'dist',
      codeSplitting: {
        groups: [
          {
            name: 'client',
            test: /src[\\/](support|codec|frame-reader|dialects|session|connection|client|patterns)\b/,
          },
        ],
      },
      minifyInternalExports: false,
      comments: false,
      ...output,
    },
  });
}

/** The licence of every package that has code in a bundle. */
function licencesIn({ output }) {
  const ids = output.flatMap((chunk) => chunk.moduleIds ?? []);
  const folders = new Set(ids.flatMap((id) => /^.*node_modules[\\/](?:@[^\\/]+[\\/])?[^\\/]+/.exec(id) ?? []));
  return [...folders].sort().map((folder) => {
    const { name, version, license } = JSON.parse(readFileSync(join(folder, 'package.json'), 'utf8'));
    const files = readdirSync(folder).filter((file) => /^(licen[cs]e|notice)/i.test(file));
    return [`${name} ${version}: ${license}`, ...files.map((file) => readFileSync(join(folder, file), 'utf8'))].join(
      '\n\n',
    );
  });
}

rmSync('dist', { recursive: true, force: true });
await bundle([...exported, ...workers], [], { chunkFileNames: 'chunks/[name].js' });

// The command pays for its loading on every call, so it has a bundle of its own, in CommonJS, which Node loads sooner.
// The chunks lie outside cli/, where a second package.json would keep them from finding this package by its name.
const command = await bundle(['cli/main'], inCommand, {
  format: 'cjs',
  strict: true,
  chunkFileNames: 'command/[name].cjs',
});
writeFileSync('dist/cli/package.json', '{ "type": "commonjs" }\n');
writeFileSync('dist/command/LICENSES.txt', licencesIn(command).join('\n\n'));
chmodSync('dist/cli/main.js', 0o755);

// `require` gets the very same modules, so that there is one AmqpError class.
for (const name of exported) {
  const module = `./${basename(name)}.js`;
  mkdirSync(dirname(`dist/${name}`), { recursive: true });
  writeFileSync(`dist/${name}.cjs`, `module.exports = require('${module}');\n`);
  writeFileSync(`dist/${name}.d.cts`, `export * from '${module}';\n`);
}

const typescript = dirname(createRequire(import.meta.url).resolve('typescript/package.json'));
execFileSync(process.execPath, [join(typescript, 'bin/tsc'), '--noCheck'], { stdio: 'inherit' });
