import { type Named, qualified } from '../catalog/description.js';
import type { Table } from '../catalog/table.js';
import type { Subscription } from '../config/pipeline.js';
import type { Transaction, Tuple } from '../protocol/batch.js';
import { quote } from '../protocol/json.js';
import type { Outbox } from './delivery.js';
import { type Change, Outlet } from './outlet.js';
import { type Field, objectOf, type RowLayout } from './row-layout.js';
import type { Scheduler } from './scheduler.js';
import { sourceFields } from './teller.js';

const ROW_KINDS = { read: '+I', insert: '+I', update: '+U', delete: '-D' } as const;

/** What all rows of one transaction have in common, and where their events go. */
export interface RowContext {
  outbox: Outbox;
  scheduler: Scheduler;
  transaction: Transaction;
  /** `,"meta":{"op_ts":...` */
  time: string;
  commit: string;
  /** For the rows of a backfill: those that wait for it. */
  only?: string[];
}

/** Where a relation's rows come from, as `meta` says it. */
export interface Provider {
  database: string;
  source: Named;
  partition: string | null;
}

/** The text that all events of one type, from one relation, have in common. */
interface Template {
  outlets: Outlet[];
  head: string;
  source: string;
}

/** Writes one relation's row events, for each subscription that wants them. */
export class RowEmitter {
  readonly #key: Field[];
  readonly #templates: Record<Change['type'], Template>;

  constructor(table: Table, layout: RowLayout, provider: Provider, subscriptions: Subscription[]) {
    const outlets = subscriptions.map((subscription) => new Outlet(subscription, table, layout));
    const partition = provider.partition === null ? '' : `,"partition_name":${quote(provider.partition)}`;
    const template = (type: Change['type']): Template => ({
      outlets: outlets.filter(({ types }) => types.has(type)),
      head: `","type":"${type}","table":${quote(qualified(table))},"schema_version":${table.version},"key":`,
      source: `,${sourceFields(provider.database, provider.source)},"row_kind":"${ROW_KINDS[type]}"${partition}`,
    });
    this.#key = layout.key;
    this.#templates = {
      read: template('read'),
      insert: template('insert'),
      update: template('update'),
      delete: template('delete'),
    };
  }

  /** Says whether every `when` could be decided. */
  emit(change: Change, context: RowContext): boolean {
    const template = this.#templates[change.type];
    let isDecided = true;
    let fields: Field[] | undefined;
    let json = '';
    for (const outlet of template.outlets) {
      const { name } = outlet.subscription;
      if (context.only && !context.only.includes(name)) continue;
      const picks = outlet.picks(change, context.transaction.time);
      if (picks === undefined) isDecided = false;
      if (!picks) continue;
      if (fields !== outlet.fields) json = this.#write(change, template, outlet.fields, context);
      fields = outlet.fields;
      context.outbox.add(name, json);
    }
    return isDecided;
  }

  #write({ id, keyed, before, after }: Change, template: Template, fields: Field[], context: RowContext): string {
    return (
      `{"id":"${id}${template.head}${this.#key.length ? objectOf(this.#key, keyed) : 'null'}` +
      `,"before":${before ? objectOf(fields, before) : 'null'},"after":${after ? objectOf(fields, after) : 'null'}` +
      `${after?.includes(false) ? unchanged(fields, after) : ''}${context.time}${template.source}${context.commit}`
    );
  }
}

function unchanged(fields: Field[], after: Tuple): string {
  const names = fields.filter(({ index }) => after[index] === false).map(({ name }) => name);
  return names.length ? `,"unchanged":[${names.join(',')}]` : '';
}
