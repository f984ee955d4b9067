import { randomInt } from 'node:crypto';

const { SEED = '1' } = process.env;

/** The seed of a file's property tests. `SEED=random` explores, and a number runs a failure again. */
export const seed: number = SEED === 'random' ? randomInt(2 ** 31) : Number(SEED);

if (SEED === 'random') console.info(`SEED=${seed}`);
