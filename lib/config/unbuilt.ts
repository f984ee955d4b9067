import type { SectionName } from './keys.js';

/**
 * Keys whose feature is not built yet, each with the values that ask for what happens anyway. Any other is refused.
 * To build one, delete its line here and add it to `KEYS`.
 */
export const UNBUILT: Record<SectionName, Record<string, string[]>> = {
  top: {},
  pipeline: {},
  transform: {},
  route: {},
  source: {
    'slot.on-loss': ['stop'],
    setup: ['auto'],
  },
  subscription: {},
};
