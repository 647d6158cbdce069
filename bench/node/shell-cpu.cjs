// Preloaded into a command, to report its CPU time. `--import` would not do: it makes a CommonJS program load more slowly.
process.on('exit', () => require('node:fs').writeSync(3, JSON.stringify(process.cpuUsage())));
