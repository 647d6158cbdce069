import fc from 'fast-check';

// Seeded, so that a failure replays. PROPERTY_SEED and PROPERTY_RUNS explore further.
fc.configureGlobal({
  seed: Number(process.env.PROPERTY_SEED ?? 5672),
  numRuns: Number(process.env.PROPERTY_RUNS ?? 200),
});
