import { type Named, qualified } from '../catalog/description.js';
import type { Shape } from '../catalog/shape.js';
import { sourceOf, type Table } from '../catalog/table.js';
import type { Pipeline } from '../config/pipeline.js';
import type { Transaction } from '../protocol/batch.js';
import type { EventType } from '../protocol/events.js';
import { quote, toJson } from '../protocol/json.js';
import { eventId } from '../protocol/position.js';
import type { Audiences } from './audience.js';
import { cutNotice } from './cutting.js';
import { truncateEnvelope } from './debezium.js';
import type { Entry, History } from './history.js';
import type { Outbox } from './outbox.js';

/** An event that holds no row. */
export interface Notice {
  type: EventType;
  table: Table;
  version: number;
  audience: string[];
  /** Its further fields. */
  fields?: Record<string, unknown>;
  /** More of them, as JSON text that begins with a comma. */
  raw?: string;
  /** The columns that its `bound` names. */
  needs?: string[];
}

/** The fields of `meta` that name a table. */
export function sourceFields(database: string, table: Named): string {
  return `"database_name":${quote(database)},"schema_name":${quote(table.schema)},"table_name":${quote(table.name)}`;
}

/** The end of `meta`, and of the event. */
export function commitFields({ lsn, xid }: Transaction): string {
  return `,"lsn":"${lsn}","tx_id":${xid}}}`;
}

export function schemaField({ columns, key }: Shape): Record<string, unknown> {
  const told = columns.map(({ name, type, nullable, default: expression }) => ({
    name,
    type,
    nullable,
    default: expression,
  }));
  return { schema: { columns: told, primary_key: key } };
}

interface TellerContext {
  pipeline: Pipeline;
  audiences: Audiences;
  outbox: Outbox;
  history: History;
  warnings: string[];
}

/** Writes the notices of one record. */
export class Teller {
  readonly #context: TellerContext;
  readonly #transaction: Transaction;
  readonly #position: string;
  #count = 0;

  constructor(context: TellerContext, transaction: Transaction, at: string) {
    this.#context = context;
    this.#transaction = transaction;
    this.#position = transaction.at + at;
  }

  get embedsJson(): boolean {
    return this.#context.pipeline.embedsJson;
  }

  warn(message: string): void {
    this.#context.warnings.push(message);
  }

  record(entry: Entry): void {
    this.#context.history.enter(entry, this.#transaction);
  }

  tell(notice: Notice): void {
    const { pipeline, audiences, outbox } = this.#context;
    const { table, audience } = notice;
    const id = eventId(this.#position, this.#count++);
    for (const subscription of audiences.among(table, audience)) {
      const own = subscription.columns ? cutNotice(notice, subscription.columns) : notice;
      if (!own || !subscription.events.includes(own.type)) continue;
      const json = subscription.format
        ? truncateEnvelope(id, { pipeline, table }, this.#transaction)
        : this.#write(id, own);
      outbox.of(subscription).addNotice(json, qualified(table), own.type);
    }
  }

  #write(id: string, { type, table, version, fields, raw = '' }: Notice): string {
    const head = toJson({ id, type, table: qualified(table), schema_version: version, ...fields }).slice(0, -1);
    const source = sourceFields(this.#context.pipeline.database, sourceOf(table));
    return `${head}${raw},"meta":{"op_ts":${this.#transaction.time},${source},"row_kind":null${commitFields(this.#transaction)}`;
  }
}
