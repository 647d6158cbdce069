// RabbitMQ's PerfTest: a witness in the tests, and a rival in the benchmark.
import { join } from 'node:path';
import { installJars } from './packages.js';

/** Installs PerfTest if need be, and resolves to the arguments that make `java` start it. */
export async function perfTestArguments() {
  const jars = await installJars('perftest', 'Install Maven and a JDK (17 or later).');
  return ['--class-path', join(jars, '*'), 'com.rabbitmq.perf.PerfTest'];
}
