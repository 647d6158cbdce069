// Freezes the broker for 1 s of a 10 s run. A tenth of the messages are then late, evenly from 0 to 1 s, so p99 is 0.9 s.
import { runWorkload } from 'amqpwire/workload';
import { flags, withBroker } from './support.js';

const { rate } = flags({ rate: '10000' });
const rows = {};
await withBroker('', async (broker) => {
  for (const protocol of ['0-9-1', '1.0']) {
    const onStart = () => {
      setTimeout(() => broker.process.kill('SIGSTOP'), 4000);
      setTimeout(() => broker.process.kill('SIGCONT'), 5000);
    };
    const publishers = { rate, messageSize: 64, maxInFlight: 50 };
    const [run] = (await runWorkload({ broker: broker.url, protocol, publishers, runFor: '10s' }, { onStart })).runs;
    rows[protocol] = {
      'p99 from due, ms': run.latencyMicros.endToEnd.p99 / 1000,
      'p99 from the send, ms': run.latencyMicros.fromSend.p99 / 1000,
      limiter: run.limiter.kind,
      verdict: run.verdict,
    };
  }
});
console.table(rows);
