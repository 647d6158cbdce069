// The generator's ceiling: 16-byte messages, confirmed and acknowledged, with the ledger and histograms on.
import { flags, run } from './support.js';

const { size, duration } = flags({ size: '16', duration: '5s' });
const rows = {};
for (const protocol of ['0-9-1', '1.0']) {
  const [result] = await run(['--protocol', protocol, '--size', size, '--warmup', '1s', '--duration', duration], {
    AMQP_URL: '',
  });
  rows[protocol] = {
    'consumed/s': Math.round(result.rate.consumed),
    'generator busy %': Math.round(result.generator.busy * 100),
    limiter: result.limiter.kind,
    lost: result.messages.lost,
  };
}
console.table(rows);
