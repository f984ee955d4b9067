import { qualified } from '../catalog/description.js';
import type { ColumnChange } from '../catalog/difference.js';
import type { Outcome } from '../catalog/fold.js';
import type { Table } from '../catalog/table.js';
import { encoderFor } from '../protocol/values.js';
import type { Audiences } from './audience.js';
import { schemaField, type Teller } from './teller.js';

/** Tells a statement's outcome for one table, and brings the table's audience up to date. */
export function tellOutcome(outcome: Outcome, teller: Teller, audiences: Audiences): void {
  const { table } = outcome;
  switch (outcome.kind) {
    case 'dropped':
      teller.tell({ type: 'drop_table', table, version: table.version, audience: outcome.audience });
      return;
    case 'renamed': {
      const fields = { to: qualified(outcome.to), ...schemaField(outcome.shape) };
      teller.tell({ type: 'rename_table', table, version: outcome.version, audience: outcome.audience, fields });
      return;
    }
    case 'described':
      for (const change of outcome.changes) tellChange(table, change, teller);
      announce(table, teller, audiences);
  }
}

function tellChange(table: Table, change: ColumnChange, teller: Teller): void {
  const { version, audience, shape } = table;
  const schema = shape && schemaField(shape);
  if (change.type !== 'add_column') {
    const { type, ...fields } = change;
    teller.tell({ type, table, version, audience, fields: { ...fields, ...schema } });
    return;
  }
  const { type, column, existing } = change;
  const raw = `,"existing_value":${existing ? encoderFor(existing.value)(existing.text) : 'null'}`;
  teller.tell({ type, table, version, audience, fields: { column, ...schema }, raw });
}

/** Whatever a subscription newly sees starts with `create_table`. */
function announce(table: Table, teller: Teller, audiences: Audiences): void {
  const wanting = audiences.of(table).map(({ name }) => name);
  const audience = wanting.filter((name) => !table.audience.includes(name));
  table.audience = wanting;
  if (!table.shape || !audience.length) return;
  teller.tell({ type: 'create_table', table, version: table.version, audience, fields: schemaField(table.shape) });
}
