import { kindOf, start, status, stop, TESTED_BROKERS, USUAL_BROKERS } from '../../scripts/brokers/index.js';

/** Finds or starts each chosen broker that is a usual one; afterwards stops those that it started. */
export default async function setup(project) {
  const names = process.env.AMQPWIRE_BROKERS?.toLowerCase().match(/[^\s,]+/g) ?? TESTED_BROKERS;
  names.forEach(kindOf);
  const brokers = {};
  const started: string[] = [];
  const stopStarted = () => Promise.all(started.map(stop));
  try {
    for (const name of names) {
      const url = process.env[`AMQPWIRE_${name.toUpperCase().replace(/\W/g, '_')}_URL`];
      brokers[name] = { available: true, managed: !url, url };
      if (url || !USUAL_BROKERS.includes(name)) continue;
      if (!status(name)) started.push(name);
      Object.assign(brokers[name], await start(name));
    }
  } catch (error) {
    await stopStarted();
    throw error;
  }
  project.provide('brokers', brokers);

  return async () => {
    await stopStarted();
    if (!process.env.CI) return;
    for (const file of project.vitest.state.getTestModules()) {
      if (file.project.name !== project.name) continue;
      for (const test of file.children.allTests('skipped')) {
        console.error(`No broker test may be skipped under CI: ${test.fullName}`);
        process.exitCode = 1;
      }
    }
  };
}
