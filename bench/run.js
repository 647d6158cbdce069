// The benchmark's command. Tables go to standard output, and each run's figures to standard error.
import { writeFileSync } from 'node:fs';
import { cpus } from 'node:os';
import { join } from 'node:path';
import { Argument, Command, InvalidArgumentError, Option } from 'commander';
import { CACHE, clients, prepare } from './clients.js';
import { measure } from './measure.js';
import { stopRabbitMq } from './rabbitmq.js';
import { describeRun, isDecided, isOutrun, markdown, titleOf } from './report.js';
import { suites } from './suites.js';

const ROUNDS = 3;

function positive(text) {
  if (!/^[1-9]\d*$/.test(text)) throw new InvalidArgumentError('It must be a whole number above zero.');
  return Number(text);
}

const program = new Command('npm run bench --')
  .addArgument(new Argument('[suites...]', 'core if none is named').choices([...Object.keys(suites), 'all']))
  .addOption(new Option('--client <names...>', 'only these clients').choices(Object.keys(clients)))
  .addOption(new Option('--protocol <version>', 'only this protocol').choices(['0-9-1', '1.0']))
  .option('--job <words...>', 'only rows with all these words in their title, such as: consume realistic')
  .option('--size <bytes>', 'only rows with bodies of this size', positive)
  .option('--rounds <count>', `runs of each client in each row; ${ROUNDS} in most suites`, positive)
  .option('--quick', 'one round')
  .option('--warmup <ms>', "in place of the suite's own", positive)
  .option('--measure <ms>', "in place of the suite's own", positive)
  .option('--json <file>', 'also write every run to this file')
  .option('--cpu-prof', 'profile the Node drivers into .cache/bench/profiles')
  .option(
    '--node-arg <flag>',
    'pass a flag to the Node drivers; may be repeated',
    (flag, flags) => [...flags, flag],
    [],
  )
  .parse();
const options = program.opts();

const isWanted = (row) =>
  row.protocol === (options.protocol ?? row.protocol) &&
  row.size === (options.size ?? row.size) &&
  (options.job ?? []).every((word) => word === row.job || word === row.name);

const prepared = new Map();
function takesPart({ client }) {
  if (options.client && !options.client.includes(client)) return false;
  if (!prepared.has(client)) prepared.set(client, prepare(client));
  return prepared.get(client);
}

function planOf(suite) {
  const cellOf = ({ longer = 1, ...spec }) => {
    const [warmup, measure] = ['warmup', 'measure'].map((time) => options[time] ?? suite[time] * longer);
    return { client: spec.client, spec: { ...spec, warmup, measure }, runs: [] };
  };
  return suite.rows
    .filter(isWanted)
    .map(({ specs, ...row }) => ({ ...row, cells: specs.filter(takesPart).map(cellOf) }))
    .filter(({ cells }) => cells.length > 0);
}

async function runCell(row, cell) {
  const label = `${row.protocol} ${titleOf(row)}, ${cell.client}`;
  const profile = [
    '--cpu-prof',
    `--cpu-prof-dir=${join(CACHE, 'profiles')}`,
    `--cpu-prof-name=${label.replace(/[, ]+/g, '-')}.cpuprofile`,
  ];
  try {
    for (let repeat = 0; repeat < (cell.spec.repeats ?? 1); repeat++)
      cell.runs.push(await measure(cell.spec, [...options.nodeArg, ...(options.cpuProf ? profile : [])]));
    console.error(`${label}: ${describeRun(cell.runs.at(-1))}`);
  } catch (error) {
    cell.error = error.message;
    console.error(`${label}: FAILED: ${error.message}`);
    process.exitCode = 1;
  }
}

/** The clients of a row run back to back, in an order that turns round each time, so that drift favours none. */
async function runSuite(suite, rows) {
  const rounds = options.rounds ?? (options.quick ? 1 : (suite.rounds ?? ROUNDS));
  const thrift = !options.rounds && suite.thrift;
  for (const row of rows) {
    for (let round = 0; round < rounds; round++) {
      for (const cell of round % 2 ? row.cells.toReversed() : row.cells)
        if (!cell.error && !(thrift && isOutrun(row, cell))) await runCell(row, cell);
      if (thrift === 'rows' && isDecided(row)) break;
    }
  }
}

// `native` holds every row and client of `core`.
const names = program.args.includes('all') ? Object.keys(suites).filter((name) => name !== 'core') : program.args;
const plans = (names.length > 0 ? names : ['core'])
  .map((name) => [name, planOf(suites[name])])
  .filter(([, rows]) => rows.length > 0);
if (plans.length === 0) program.error('No row matches. The titles of the rows are in bench/suites.js.');

const machine = `Node ${process.versions.node}, ${cpus().length} x ${cpus()[0]?.model}, ${process.platform}`;
console.log(`${machine}\n`);
try {
  for (const [name, rows] of plans) {
    await runSuite(suites[name], rows);
    console.log(markdown(name, rows));
  }
} finally {
  await stopRabbitMq();
}
if (options.json) writeFileSync(options.json, `${JSON.stringify({ machine, suites: Object.fromEntries(plans) })}\n`);
