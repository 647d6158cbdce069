// Rewrites the JSON Schema of workload files from the source; format it with Biome afterwards.
import { writeFileSync } from 'node:fs';
import { workloadJsonSchema } from 'amqpwire/workload';

const file = new URL('../schema/workload.schema.json', import.meta.url);
writeFileSync(file, `${JSON.stringify(workloadJsonSchema(), null, 2)}\n`);
