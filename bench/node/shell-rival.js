// `send` and `receive` as a careful user would write them on another client: in batches, confirmed, and accepted once written.
import { inBatches } from './clients/rivals.js';

const spec = JSON.parse(process.argv[2]);
const client = await import(`./clients/${spec.client}.js`);
const session = await (await client.connect(spec)).openSession();

if (spec.job === 'sendLines') {
  const send = await session.publisher(spec);
  let rest = Buffer.alloc(0);
  for await (const chunk of process.stdin) {
    const bytes = Buffer.concat([rest, chunk]);
    const confirms = [];
    let start = 0;
    for (let end = bytes.indexOf(10); end >= 0; start = end + 1, end = bytes.indexOf(10, start)) {
      if (confirms.push(send({ body: bytes.subarray(start, end) })) === spec.window)
        await Promise.all(confirms.splice(0));
    }
    rest = bytes.subarray(start);
    await Promise.all(confirms);
  }
  process.exit();
}

const NEWLINE = Buffer.from('\n');
const accept = session.acceptUpTo ? inBatches(spec.window, session.acceptUpTo) : session.accept;
const batch = [];
let taken = 0;

function write() {
  const deliveries = batch.splice(0);
  const isLast = taken === spec.count;
  process.stdout.write(Buffer.concat(deliveries.flatMap((delivery) => [client.body(delivery), NEWLINE])), () => {
    for (const delivery of deliveries) accept(delivery);
    if (isLast) setImmediate(process.exit);
  });
}

await session.consume({ ...spec, style: 'manual' }, (delivery) => {
  if (taken === spec.count) return;
  taken++;
  if (batch.push(delivery) === 1) setImmediate(write);
});
