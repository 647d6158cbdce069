// Bundles src/ into dist/. A few large files load much faster than a hundred small ones, and constants are inlined.
import { execFileSync } from 'node:child_process';
import { chmodSync, existsSync, mkdirSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { basename, dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { build } from 'rolldown';

process.chdir(fileURLToPath(new URL('..', import.meta.url)));

const exported = ['index', 'codec', 'broker/index', 'workload/index', 'testing/index'];
const started = ['cli/main', 'broker/worker', 'workload/scale/worker'];
const entries = [...exported, ...started].filter((name) => existsSync(`src/${name}.ts`));

await build({
  input: Object.fromEntries(entries.map((name) => [name, `src/${name}.ts`])),
  platform: 'node',
  external: (id) => !id.startsWith('.') && !id.startsWith('src/') && !id.startsWith(process.cwd()),
  plugins: [
    {
      name: 'TEMPORARY',
      async resolveId(id, from) {
        return (await this.resolve(id, from)) ?? { id, external: true };
      },
    },
  ],
  optimization: { inlineConst: { mode: 'all', pass: 3 } },
  output: { dir: 'dist', chunkFileNames: 'chunks/[name].js', minifyInternalExports: false, comments: false },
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
