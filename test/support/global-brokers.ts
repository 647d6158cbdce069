import { kindOf, start, status, stop, USUAL_BROKERS } from '../../scripts/brokers/index.js';

/** Finds or starts each chosen broker; afterwards stops those that it started. */
export default async function setup(project) {
  const names = process.env.AMQPWIRE_BROKERS?.toLowerCase().match(/[^\s,]+/g) ?? USUAL_BROKERS;
  names.forEach(kindOf);
  const brokers = {};
  const started: string[] = [];
  const stopStarted = () => Promise.all(started.map(stop));
  try {
    for (const name of names) {
      const url = process.env[`AMQPWIRE_${name.toUpperCase()}_URL`];
      if (!url && !status(name)) started.push(name);
      brokers[name] = { available: true, managed: !url, ...(url ? { url } : await start(name)) };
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
