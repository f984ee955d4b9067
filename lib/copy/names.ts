import pg from 'pg';
import { Failure } from '../failure.js';

export interface TableName {
  schema: string;
  name: string;
}

/** Gives the name in the copy of a table that events name. No two tables may share one. */
export type Naming = (table: TableName) => TableName;

export const BOOKS: string = 'pgwake_copy';
export const PARTITION_COLUMN: string = '_pgwake_partition';

const QUALIFIED = /^("(?:[^"]|"")+"|[^."]+)\.("(?:[^"]|"")+"|[^."]+)$/;
const MAX_NAME_BYTES = 63;

export const quoted: (name: string) => string = pg.escapeIdentifier;

export function listed(names: string[], prefix: string = ''): string {
  return names.map((name) => prefix + quoted(name)).join(', ');
}

/** Where an event's `table` is kept. */
export function placeOf(table: string, naming: Naming | undefined): TableName & { sql: string } {
  const [schema, name] = (QUALIFIED.exec(table) ?? [])
    .slice(1)
    .map((part) => (part.startsWith('"') ? part.slice(1, -1).replaceAll('""', '"') : part));
  if (!schema || !name) {
    throw new Failure('operator', 'An event names no schema and table: give the copy a subscription with no format.');
  }
  const place = naming?.({ schema, name }) ?? { schema, name };
  // PostgreSQL would cut a long name short, and two tables could then meet.
  if (place.schema === BOOKS || [place.schema, place.name].some((part) => Buffer.byteLength(part) > MAX_NAME_BYTES)) {
    throw new Failure(
      'operator',
      `${table} cannot be copied to ${place.schema}.${place.name}: have tableName give it a name of at most ${MAX_NAME_BYTES} bytes, outside the schema ${BOOKS}.`,
    );
  }
  return { ...place, sql: `${quoted(place.schema)}.${quoted(place.name)}` };
}
