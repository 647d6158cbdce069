import { execFile } from 'node:child_process';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { launch } from '../support/site.js';

const HOME = 'examples/order-service';

/** Compiles the service as its README says, which also checks its types, and those of its tests. */
export function compileService() {
  return promisify(execFile)(process.execPath, ['node_modules/typescript/bin/tsc', '-p', HOME]).catch(({ stdout }) => {
    throw new Error(stdout);
  });
}

export function launchService(env, { traced = false } = {}) {
  const args = [...(traced ? ['--require', `./${HOME}/dist/src/telemetry.cjs`] : []), join(HOME, 'dist/src/main.js')];
  const service = launch(process.execPath, args, { env: { HEALTH_PORT: '0', ...env } });
  async function health() {
    const port = /health is on port (\d+)/.exec(service.lines().join('\n'))?.[1];
    return port && (await fetch(`http://127.0.0.1:${port}/health`)).status;
  }
  return { ...service, health };
}
