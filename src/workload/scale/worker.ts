// The entry of a thread that runs one part of a workload.
import { type MessagePort, parentPort, workerData } from 'node:worker_threads';
import { runPart } from '../engine/part.js';
import { type Assignment, type News, type Order, type Stage, toFailure } from './messages.js';

const port = parentPort as MessagePort;
const { workload, options } = workerData as Assignment;
const tell = (news: News) => port.postMessage(news);
const signals = { stop: new AbortController(), hurry: new AbortController() };

const releases = new Map<Stage, (startAt: number) => void>();
const gate = (stage: Stage) => new Promise<number>((resolve) => releases.set(stage, resolve));
const gates = { ready: gate('ready'), published: gate('published'), drained: gate('drained') };

function arrive(stage: Stage, spoiled = false): Promise<number> {
  tell({ type: 'arrived', stage, spoiled });
  return gates[stage];
}

port.on('message', (order: Order) => {
  if (order.type === 'release') releases.get(order.stage)?.(order.startAt);
  else signals[order.type].abort();
});

runPart(workload, {
  ...options,
  signal: signals.stop.signal,
  hurry: signals.hurry.signal,
  startAt: () => arrive('ready'),
  meet: async (meeting, spoiled) => void (await arrive(meeting, spoiled)),
  onStart: (start) => tell({ type: 'start', start }),
  onInterval: (interval) => tell({ type: 'interval', interval }),
}).then(
  (part) => tell({ type: 'part', part }),
  (error) => tell({ type: 'failure', failure: toFailure(error) }),
);
