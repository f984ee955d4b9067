import type { Shape } from '../catalog/shape.js';
import { Failure } from '../failure.js';
import { atCheckpoint } from '../inspect/committed.js';
import { readHistory } from '../inspect/history.js';
import { type CurrentTable, readTable, readTables } from '../inspect/tables.js';
import type { TableSchema } from '../protocol/events.js';
import type { Store } from '../protocol/services.js';
import { readPipeline, type SchemaVersion } from '../protocol/state.js';
import { rowTypes } from './row-types.js';
import { historyLines, listLines } from './schema-text.js';
import { type StateOptions, withState } from './state.js';
import { say } from './stderr-log.js';
import { harmless } from './terminal.js';

export interface SchemaOptions extends StateOptions {
  typescript?: boolean;
  json?: boolean;
}

export async function schema(table: string | undefined, options: SchemaOptions): Promise<void> {
  const lines = await withState(options, ({ store }) =>
    table === undefined ? showAll(store, options) : showOne(store, table, options),
  );
  const text = lines.map((line) => `${harmless(line)}\n`).join('');
  // Waits for a slow pipe, such as a pager's.
  await new Promise((resolve) => process.stdout.write(text, resolve));
}

async function showAll(store: Store, { typescript, json }: SchemaOptions): Promise<string[]> {
  const tables = await readTables(store);
  if (!tables.length) say('The pipeline has met no table yet.');
  if (typescript) return rowTypes(tables, await embedsJson(store));
  return json ? jsonLines(tables.map(tableJson)) : listLines(tables);
}

async function showOne(store: Store, wanted: string, { typescript, json }: SchemaOptions): Promise<string[]> {
  const table = await readTable(store, wanted);
  if (typescript) {
    if (table.shape) return rowTypes([table], await embedsJson(store));
    throw new Failure(
      'input',
      `${table.table} is gone, so it has no row type: leave out --typescript to see its past.`,
    );
  }
  const history = await readHistory(store, table);
  return json ? jsonLines(history.map(versionJson)) : historyLines(history);
}

/** As the pipeline runs, which the file may no longer say. */
function embedsJson(store: Store): Promise<boolean> {
  return atCheckpoint(store, async (at) => at !== undefined && (await readPipeline(store, at.config)).embedsJson);
}

/** In the words of events. */
function tableJson({ table, version, shape }: CurrentTable): object {
  return { table, schema_version: version, schema: shape && schemaOf(shape) };
}

function versionJson({ table, schemaVersion, shape, time, lsn, changes }: SchemaVersion): object {
  return { ...tableJson({ table, version: schemaVersion, shape }), op_ts: time, lsn, changes };
}

function schemaOf({ columns, key }: Shape): TableSchema {
  return {
    columns: columns.map(({ name, type, nullable, default: sql }) => ({ name, type, nullable, default: sql })),
    primary_key: key,
  };
}

function jsonLines(value: unknown): string[] {
  return JSON.stringify(value, null, 2).split('\n');
}
