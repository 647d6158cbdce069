// The entry of a thread that runs one part of a workload.
import { type MessagePort, parentPort, workerData } from 'node:worker_threads';
import { runPart } from '../engine/part.js';
import {
  type ParentMessage,
  type Stage,
  serializeError,
  type WorkerData,
  type WorkerMessage,
} from './thread-messages.js';

const port = parentPort as MessagePort;
const { workload, options, thread, outstanding } = workerData as WorkerData;
const post = (message: WorkerMessage) => port.postMessage(message);
const signals = { stop: new AbortController(), hurry: new AbortController() };

const releases = new Map<Stage, (startAt: number) => void>();
const gate = (stage: Stage) => new Promise<number>((resolve) => releases.set(stage, resolve));
const gates = { ready: gate('ready'), published: gate('published'), drained: gate('drained') };

function arrive(stage: Stage, invalidated = false): Promise<number> {
  post({ type: 'arrived', stage, invalidated });
  return gates[stage];
}

port.on('message', (message: ParentMessage) => {
  if (message.type === 'release') releases.get(message.stage)?.(message.startAt);
  else signals[message.type].abort();
});

runPart(workload, {
  ...options,
  signal: signals.stop.signal,
  hurry: signals.hurry.signal,
  startAt: () => arrive('ready'),
  waitAt: async (barrier, invalidated) => void (await arrive(barrier, invalidated)),
  shareOutstanding(own) {
    outstanding[thread] = own;
    return outstanding.reduce((total, count) => total + count) - own;
  },
  onStart: (start) => post({ type: 'start', start }),
  onInterval: (interval) => post({ type: 'interval', interval }),
}).then(
  (part) => post({ type: 'part', part }),
  (error) => post({ type: 'failure', failure: serializeError(error) }),
);
