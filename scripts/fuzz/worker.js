// Runs one round for each message. A round depends on its seed alone, so it can be replayed without those before it.
import { parentPort, workerData } from 'node:worker_threads';
import { AmqpError } from 'amqpwire';
import { Dice } from './mutate.js';
import { targets } from './targets.js';

// Most conversations end in an error, and its stack would take a tenth of the time. A replay of one round keeps them.
if (!workerData.isReplay) Error.stackTraceLimit = 0;

const SLIPS = [TypeError, RangeError, ReferenceError, SyntaxError, URIError];

// A connection reports whatever is thrown in its reader as the peer's fault, so a slip of ours shows only as a cause.
Object.setPrototypeOf(
  AmqpError,
  class extends Error {
    constructor(message, options) {
      super(message, options);
      if (!SLIPS.some((slip) => options?.cause instanceof slip)) return;
      process.nextTick(() => {
        throw options.cause;
      });
    }
  },
);

parentPort.on('message', async ({ name, seed }) => parentPort.postMessage(await targets[name](new Dice(seed))));
