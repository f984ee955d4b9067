import type { TableSchema } from '../protocol/events.js';
import type { Notice } from './teller.js';

/** A notice as a subscription with `columns` gets it. Null if it is about a column that is left out. */
export function cutNotice(notice: Notice, columns: string[]): Notice | null {
  // The SQL text may name any column.
  const { statement, ...fields } = notice.fields ?? {};
  const has = (name: unknown): boolean => columns.includes(String(name));
  if (fields.schema) {
    const schema = fields.schema as TableSchema;
    fields.schema = { ...schema, columns: schema.columns.filter(({ name }) => has(name)) };
  }
  if (notice.needs && !notice.needs.every(has)) fields.bound = null;
  if (notice.type !== 'rename_column' || has(fields.column) === has(fields.to)) {
    return 'column' in fields && !has(fields.column) ? null : { ...notice, fields };
  }
  const { column, to, ...rest } = fields;
  return has(column)
    ? { ...notice, type: 'drop_column', fields: { column, ...rest } }
    : { ...notice, type: 'add_column', fields: { column: to, existing_value: null, ...rest } };
}
