// Bundles src/ into dist/. A few large files load much faster than a hundred small ones, and constants are inlined.
import { execFileSync } from 'node:child_process';
import { chmodSync, mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { basename, dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { build } from 'rolldown';

process.chdir(fileURLToPath(new URL('..', import.meta.url)));

const exported = ['index', 'codec', 'broker/index', 'workload/index', 'testing/index'];
const started = ['cli/main', 'broker/worker', 'workload/scale/worker'];
const { dependencies, peerDependencies } = JSON.parse(readFileSync('package.json', 'utf8'));
const packages = Object.keys({ ...dependencies, ...peerDependencies });

rmSync('dist', { recursive: true, force: true });
await build({
  input: Object.fromEntries([...exported, ...started].map((name) => [name, `src/${name}.ts`])),
  platform: 'node',
  external: (id) => id.startsWith('node:') || packages.includes(id.split('/')[0]),
  onwarn(warning) {
    if (warning.code === 'UNRESOLVED_IMPORT') throw new Error(warning.message);
  },
  // The global is a getter, which costs more than many of the calls made through it.
  transform: { inject: { Buffer: ['node:buffer', 'Buffer'] } },
  optimization: { inlineConst: { mode: 'all', pass: 3 } },
  output: {
    dir: 'dist',
    chunkFileNames: 'chunks/[name].js',
    codeSplitting: {
      groups: [{ name: 'client', test: /src[\\/](errors|codec|frame-reader|session|connection|patterns)\b/ }],
    },
    minifyInternalExports: false,
    comments: false,
  },
});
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
