import type { SectionName } from './keys.js';

/**
 * Keys whose feature is not built yet, each with the values that ask for what happens anyway. Any other is refused.
 * To build one, delete its line here and add it to `KEYS`.
 */
export const UNBUILT: Record<SectionName, Record<string, string[]>> = {
  top: {
    transform: [],
    route: [],
  },
  pipeline: {
    'route-mode': ['ALL_MATCH'],
  },
  source: {
    'partition.tables': [],
    'slot.on-loss': ['stop'],
    setup: ['auto'],
    'scan.startup.mode': ['latest-offset'],
    'scan.incremental.snapshot.chunk.size': [],
    'scan.snapshot.rows-per-second': [],
    'json.handling': ['string'],
  },
  subscription: {
    when: [],
    columns: [],
    start: ['latest'],
    ordering: ['total'],
    shards: [],
    format: ['json'],
    compression: ['none'],
    'on-failure': ['block'],
    'max-attempts': [],
  },
};
