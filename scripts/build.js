// Bundles src/ into dist/, as ES modules and as CommonJS. A few large files load much faster than a hundred small ones.
import { execFileSync } from 'node:child_process';
import { chmodSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { dirname, isAbsolute, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { build } from 'rolldown';
import { dts } from 'rolldown-plugin-dts';

process.chdir(fileURLToPath(new URL('..', import.meta.url)));

const exported = ['index', 'codec', 'broker/index', 'workload/index', 'testing/index', 'opentelemetry/index'];
const workers = ['broker/worker', 'workload/scale/worker'];
const CLIENT = /src[\\/](support|codec|frame-reader|dialects|session|connection|client|patterns)\b/;

/** Every package is a dependency, and none is built in. */
const external = (id) => !id.startsWith('.') && !isAbsolute(id);

function bundle(entries, output) {
  return build({
    input: Object.fromEntries(entries.map((name) => [name, `./src/${name}.ts`])),
    platform: 'node',
    external,
    // The global is a getter, which costs more than many of the calls made through it.
    transform: { inject: { Buffer: ['node:buffer', 'Buffer'] } },
    optimization: { inlineConst: { mode: 'all', pass: 3 } },
    output: {
      dir: 'dist',
      codeSplitting: { groups: [{ name: 'client', test: CLIENT }] },
      minifyInternalExports: false,
      comments: false,
      ...output,
    },
  });
}

/** Keeps only the declarations that an entry's exports lead to, so that no internal class shows. */
async function bundleTypes() {
  const typescript = dirname(createRequire(import.meta.url).resolve('typescript/package.json'));
  execFileSync(process.execPath, [join(typescript, 'bin/tsc'), '--noCheck', '--outDir', 'dist/tsc'], {
    stdio: 'inherit',
  });
  const { output } = await build({
    input: Object.fromEntries(exported.map((name) => [`${name}.d`, `./dist/tsc/${name}.d.ts`])),
    external,
    plugins: [dts({ dtsInput: true, emitDtsOnly: true })],
    experimental: { attachDebugInfo: 'none' },
    checks: { bundlerTimings: false },
    output: { dir: 'dist', chunkFileNames: 'chunks/[name].d.ts' },
  });
  rmSync('dist/tsc', { recursive: true });
  for (const { fileName } of output) {
    const forRequire = readFileSync(`dist/${fileName}`, 'utf8').replace(/("\.[^"]*)\.js"/g, '$1.cjs"');
    writeFileSync(`dist/${fileName.replace(/\.ts$/, '.cts')}`, forRequire);
  }
}

rmSync('dist', { recursive: true, force: true });
await bundle([...exported, ...workers], { chunkFileNames: 'chunks/[name].js' });
// The command pays for its loading on every call, and Node loads CommonJS sooner.
await bundle([...exported, 'cli/main'], {
  format: 'cjs',
  strict: true,
  dynamicImportInCjs: false,
  entryFileNames: ({ name }) => (name === 'cli/main' ? '[name].js' : '[name].cjs'),
  chunkFileNames: 'chunks/[name].cjs',
});
writeFileSync('dist/cli/package.json', '{ "type": "commonjs" }\n');
chmodSync('dist/cli/main.js', 0o755);
await bundleTypes();
