// npm run simulate -- [seeds] [first seed]. A single seed prints its trace.
import { loadSimulation } from './bundle.js';
import { KINDS } from './fate.js';

const [seeds = 100_000, first = 1] = process.argv.slice(2).map(Number);
const simulate = await loadSimulation();
const totals = Object.fromEntries(KINDS.map((kind) => [kind, 0]));
const began = performance.now();
let failures = 0;

for (let seed = first; seed < first + seeds; seed++) {
  const { verdict, counts, trace } = await simulate(seed, { trace: seeds === 1 });
  for (const [kind, count] of Object.entries(counts)) totals[kind] = (totals[kind] ?? 0) + count;
  if (trace) console.info(trace.join('\n'));
  if (verdict) {
    failures++;
    console.error(`Seed ${seed}, ${verdict.breach}: ${verdict.detail}`);
  }
  if ((seed - first + 1) % 5000 === 0) console.info(`${seed - first + 1} seeds`);
}

if (seeds > 1) console.table(totals);
console.info(`${failures} of ${seeds} seeds failed, in ${Math.round((performance.now() - began) / 1000)} s.`);
process.exitCode = failures ? 1 : 0;
