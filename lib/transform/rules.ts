import type { Named } from '../catalog/description.js';
import { tableMatcher } from '../config/patterns.js';
import type { Pipeline, Transform } from '../config/pipeline.js';

/** The transform of each captured table: the first that matches it. */
export function transformsOf({ transforms }: Pipeline): (source: Named) => Transform | null {
  const rules = transforms.map((rule) => ({ rule, matches: tableMatcher(rule.tables) }));
  return ({ schema, name }) => rules.find(({ matches }) => matches(schema, name))?.rule ?? null;
}
