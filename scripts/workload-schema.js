// Rewrites the JSON Schema of workload files from the source. A test fails when the two differ.
import { writeFileSync } from 'node:fs';
import { workloadJsonSchema } from 'amqpwire/workload';

const file = new URL('../schema/workload.schema.json', import.meta.url);
writeFileSync(file, `${JSON.stringify(workloadJsonSchema(), null, 2)}\n`);
