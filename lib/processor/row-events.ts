import { qualified, sameName } from '../catalog/description.js';
import type { Table } from '../catalog/table.js';
import { completed, type RelationHeader, type RowRecord, type Tuple } from '../protocol/batch.js';
import { quote } from '../protocol/json.js';
import { eventId } from '../protocol/position.js';
import type { Audiences } from './audience.js';
import type { Outbox } from './delivery.js';
import { layOut, objectOf, type RowLayout } from './row-layout.js';
import type { Scheduler } from './scheduler.js';
import { sourceFields } from './teller.js';

const ROW_KINDS = { read: '+I', insert: '+I', update: '+U', delete: '-D' } as const;
type RowType = keyof typeof ROW_KINDS;

/** The text that all events of one type, from one relation, have in common. */
interface Template {
  recipients: string[];
  head: string;
  source: string;
}

/** The text that all rows of one transaction have in common, and where their events go. */
export interface RowContext {
  outbox: Outbox;
  /** The first half of the position. */
  at: string;
  /** `,"meta":{"op_ts":...` */
  time: string;
  commit: string;
  scheduler: Scheduler;
}

/** Turns one relation's row records into events. It holds for as long as the catalog does not change. */
export class RowWriter {
  readonly table: Table;
  readonly #header: RelationHeader;
  readonly #layout: RowLayout;
  readonly #templates: Record<RowType, Template>;

  constructor(header: RelationHeader, table: Table, database: string, audiences: Audiences) {
    const member = table.members.get(header.oid);
    if (!member || !table.shape || !table.told)
      throw new Error(`${qualified(header)} is not a part of ${qualified(table)}`);
    this.table = table;
    this.#header = header;
    this.#layout = layOut(header, member, table.shape, table.told);
    const partition = sameName(member, table) ? '' : `,"partition_name":${quote(qualified(member))}`;
    const template = (type: RowType): Template => ({
      recipients: audiences.recipients(table, table.audience, type),
      head: `","type":"${type}","table":${quote(qualified(table))},"schema_version":${table.version},"key":`,
      source: `,${sourceFields(database, table)},"row_kind":"${ROW_KINDS[type]}"${partition}`,
    });
    this.#templates = {
      read: template('read'),
      insert: template('insert'),
      update: template('update'),
      delete: template('delete'),
    };
  }

  write(record: RowRecord, context: RowContext): void {
    const position = context.at + record[1];
    switch (record[0]) {
      case 'i':
        this.#emit(this.#templates.insert, eventId(position, 0), record[3], null, record[3], context);
        return;
      case 'd':
        this.#emit(
          this.#templates.delete,
          eventId(position, 0),
          record[3],
          record[4] ? record[3] : null,
          null,
          context,
        );
        return;
      case 'u':
        this.#update(position, record[3], record[4], record[5], context);
    }
  }

  /** Rows of a backfill, for those subscriptions that wait for it. */
  read(tuples: Tuple[], position: string, subscriptions: string[], context: RowContext): void {
    const { read } = this.#templates;
    const template = { ...read, recipients: read.recipients.filter((name) => subscriptions.includes(name)) };
    const timeless = { ...context, time: ',"meta":{"op_ts":0' };
    for (const [nth, tuple] of tuples.entries())
      this.#emit(template, eventId(position, nth), tuple, null, tuple, timeless);
  }

  #update(position: string, sent: Tuple, old: Tuple | null, whole: boolean, context: RowContext): void {
    const after = old && sent.includes(false) ? completed(sent, old) : sent;
    const before = whole ? old : null;
    if (!old || this.#layout.key.every(({ index }) => old[index] === after[index])) {
      this.#emit(this.#templates.update, eventId(position, 0), after, before, after, context);
      return;
    }
    this.#emit(this.#templates.delete, eventId(position, 0), old, before, null, context);
    this.#emit(this.#templates.insert, eventId(position, 1), after, null, after, context);
    if (!after.includes(false)) return;
    // Subscribers have just dropped the only copy that they had of the unsent values.
    const { oid: relation, key: columns, columns: all } = this.#header;
    context.scheduler.moveTo(position);
    context.scheduler.reread(this.table, {
      relation,
      columns,
      keys: [columns.map((name) => String(after[all.indexOf(name)]))],
    });
  }

  #emit(
    template: Template,
    id: string,
    keyed: Tuple,
    before: Tuple | null,
    after: Tuple | null,
    context: RowContext,
  ): void {
    if (!template.recipients.length) return;
    const { fields, key } = this.#layout;
    const json =
      `{"id":"${id}${template.head}${key.length ? objectOf(key, keyed) : 'null'}` +
      `,"before":${before ? objectOf(fields, before) : 'null'},"after":${after ? objectOf(fields, after) : 'null'}` +
      `${after?.includes(false) ? this.#unchanged(after) : ''}${context.time}${template.source}${context.commit}`;
    for (const subscription of template.recipients) context.outbox.add(subscription, json);
  }

  #unchanged(after: Tuple): string {
    const names = this.#layout.fields.filter(({ index }) => after[index] === false).map(({ name }) => name);
    return names.length ? `,"unchanged":[${names.join(',')}]` : '';
  }
}
