import { randomInt } from 'node:crypto';

/** The seed of a file's property tests. Set `SEED` to run a failure again. */
export const seed: number = process.env.SEED ? Number(process.env.SEED) : randomInt(2 ** 31);

console.info(`SEED=${seed}`);
