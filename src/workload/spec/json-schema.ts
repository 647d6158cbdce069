import { z } from 'zod';
import { workloadSchema } from './schema.js';

const fileSchema = workloadSchema
  .extend({
    $schema: z.string().optional(),
    workloads: z
      .array(workloadSchema)
      .min(1)
      .optional()
      .describe('Variations, which merge over the top level and run in turn.'),
  })
  .meta({ title: 'amqpwire workload' });

/** The JSON Schema of a workload file, for editors. */
export const workloadJsonSchema = (): z.core.JSONSchema.JSONSchema =>
  z.toJSONSchema(fileSchema, { io: 'input', target: 'draft-7' });
