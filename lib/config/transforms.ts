import { itemsOf, type Value } from './document.js';
import { readPatterns } from './pattern-list.js';
import { parseTablePattern, type TablePattern } from './patterns.js';
import type { Transform } from './pipeline.js';
import { type Reading, Section } from './section.js';
import { placeOf, readColumnNames, readCondition, readProjection } from './sql.js';

export function readTransforms(value: Value | undefined, database: string, reading: Reading): Transform[] {
  return itemsOf(value).map((item) => {
    const section = new Section('transform', item, reading);
    return {
      tables: readSourceTables(section, database),
      projection: readProjection(section),
      filter: readCondition(section, 'filter'),
      primaryKeys: readColumnNames(section, 'primary-keys'),
      softDelete: section.values['converter-after-transform'] !== undefined,
      places: {
        projection: placeOf(section, 'projection'),
        filter: placeOf(section, 'filter'),
        primaryKeys: placeOf(section, 'primary-keys'),
      },
    };
  });
}

export function readSourceTables<N extends 'transform' | 'route'>(
  section: Section<N>,
  database: string,
): TablePattern[] {
  const rule = section as Section<'transform' | 'route'>;
  const tables = readPatterns(rule, 'source-table', parseTablePattern, database);
  if (!tables.length) throw rule.failure('source-table', 'source-table names no table. Name the ones the rule is for.');
  return tables;
}
