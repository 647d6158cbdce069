// Installs, starts and stops real brokers on loopback. Programs import ./brokers/index.js instead.
import { ALL_BROKERS, install, kindOf, start, status, stop, TESTED_BROKERS, USUAL_BROKERS } from './brokers/index.js';

const describe = (broker) =>
  Object.keys(broker ?? {})
    .filter((key) => /url$/i.test(key))
    .map((key) => broker[key])
    .join(' ') || 'stopped';

const commands = {
  install: { byDefault: TESTED_BROKERS, act: install },
  start: { byDefault: USUAL_BROKERS, act: async (name) => describe(await start(name)) },
  stop: { byDefault: ALL_BROKERS, act: async (name) => describe(await stop(name)) },
  status: { byDefault: ALL_BROKERS, act: (name) => describe(status(name)) },
};

const [verb, ...names] = process.argv.slice(2);
try {
  if (!Object.hasOwn(commands, verb)) {
    throw new Error(`Usage: node scripts/brokers.js ${Object.keys(commands).join('|')} [${ALL_BROKERS.join('|')}]...`);
  }
  names.forEach(kindOf);
  const { byDefault, act } = commands[verb];
  for (const name of names.length > 0 ? names : byDefault) console.log(name.padEnd(16), await act(name));
} catch (error) {
  console.error(error.message);
  process.exitCode = 1;
}
