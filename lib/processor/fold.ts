import { arrears, forget, newsOf, objection, tellsTruncate } from '../catalog/behavior.js';
import { qualified, type Statement } from '../catalog/description.js';
import { foldMoves, type Outcome } from '../catalog/fold.js';
import type { Move } from '../catalog/lineage.js';
import type { Table } from '../catalog/table.js';
import type { Pipeline } from '../config/pipeline.js';
import type { Batch, RelationHeader, Transaction, WalRecord } from '../protocol/batch.js';
import type { Position } from '../protocol/position.js';
import { Audiences } from './audience.js';
import type { Catalog } from './catalog.js';
import { Outbox } from './delivery.js';
import { Halt } from './halt.js';
import { History } from './history.js';
import { type RowContext, RowWriter } from './row-events.js';
import { tellNews } from './schema-events.js';
import { commitFields, Teller } from './teller.js';

export interface Folded {
  outbox: Outbox;
  history: History;
  /** How many records were folded. */
  taken: number;
  /** Of the last record folded; null if there was none. */
  position: Position | null;
  /** Why the next record could not be. The catalog and the outbox may then hold a part of it. */
  halt: string | null;
  warnings: string[];
}

/** (catalog, batch) gives (catalog, events). Its only I/O is the catalog's lazy reading of tables. */
export class Fold {
  readonly #pipeline: Pipeline;
  readonly #catalog: Catalog;
  readonly #audiences: Audiences;
  /** By the header's JSON. Emptied by any change to the catalog. */
  readonly #writers = new Map<string, RowWriter>();

  constructor(pipeline: Pipeline, catalog: Catalog) {
    this.#pipeline = pipeline;
    this.#catalog = catalog;
    this.#audiences = new Audiences(pipeline.subscriptions);
  }

  /** Forgets, without a word, the tables that a new configuration leaves out: they were not dropped. */
  async narrow(): Promise<void> {
    forget(await this.#foldMoves(this.#catalog.lineage.narrow()));
  }

  /** Folds the batch's records, up to `limit` of them or up to one that halts. */
  async take(batch: Batch, limit: number = Number.POSITIVE_INFINITY): Promise<Folded> {
    const folded: Folded = {
      outbox: new Outbox(),
      history: new History(),
      taken: 0,
      position: null,
      halt: null,
      warnings: [],
    };
    try {
      await this.#takeRecords(batch, limit, folded);
    } catch (error) {
      if (!(error instanceof Halt)) throw error;
      folded.halt = error.message;
    }
    return folded;
  }

  async #takeRecords(batch: Batch, limit: number, folded: Folded): Promise<void> {
    let writers: RowWriter[] = [];
    for (const transaction of batch.transactions) {
      const context: RowContext = {
        outbox: folded.outbox,
        at: transaction.at,
        time: `,"meta":{"op_ts":${transaction.time}`,
        commit: commitFields(transaction),
      };
      for (const record of transaction.records) {
        if (folded.taken === limit) return;
        if (record[0] === 'i' || record[0] === 'u' || record[0] === 'd') {
          const writer = writers[record[2]] ?? (await this.#writerFor(batch.relations[record[2]]));
          writers[record[2]] = writer;
          writer.write(record, context);
        } else {
          await this.#takeNotice(record, transaction, folded);
          writers = [];
        }
        folded.position = transaction.at + record[1];
        folded.taken++;
      }
    }
  }

  async #takeNotice(record: WalRecord, transaction: Transaction, { outbox, history }: Folded): Promise<void> {
    const context = { database: this.#pipeline.database, audiences: this.#audiences, outbox, history };
    const teller = new Teller(context, transaction, record[1]);
    if (record[0] === 'truncate') await this.#truncate(record[2], teller);
    else if (record[0] === 'describe') for (const statement of record[2]) await this.#describe(statement, teller);
  }

  async #describe(statement: Statement, teller: Teller): Promise<void> {
    this.#catalog.changeIndex();
    const { behavior } = this.#pipeline;
    const outcomes = await this.#foldMoves(this.#catalog.lineage.apply(statement));
    const reason = objection(outcomes, behavior);
    if (reason !== null) throw new Halt(reason);
    for (const news of newsOf(outcomes, behavior)) tellNews(news, statement.witness?.command, teller, this.#audiences);
    if (statement.adoption?.last) await this.#catchUp(teller);
  }

  /** The behaviour may have changed, and an adoption does not describe the tables that are gone. */
  async #catchUp(teller: Teller): Promise<void> {
    const { behavior } = this.#pipeline;
    const names = this.#catalog.names();
    await this.#catalog.load(names);
    const outcomes = names
      .flatMap((name) => this.#catalog.peek(name) ?? [])
      .flatMap((table) => arrears(table, behavior));
    for (const { table } of outcomes) this.#catalog.change(table);
    for (const news of newsOf(outcomes, behavior)) tellNews(news, undefined, teller, this.#audiences);
  }

  async #foldMoves(moves: Move[]): Promise<Outcome[]> {
    this.#writers.clear();
    await this.#catalog.load(moves.flatMap(({ from, to }) => [from, to].flatMap((n) => (n ? qualified(n.table) : []))));
    return foldMoves(moves, (name) => this.#catalog.change(name));
  }

  async #truncate(oids: number[], teller: Teller): Promise<void> {
    if (!tellsTruncate(this.#pipeline.behavior)) return;
    const tables = new Set<Table>();
    for (const oid of oids) tables.add(await this.#tableOf(oid));
    const truncated = new Set(oids);
    for (const table of tables) {
      const leaves = [...table.members.values()].filter((member) => !member.partitioned);
      const notice = { table, version: table.version, audience: table.audience };
      if (leaves.every(({ oid }) => truncated.has(oid))) teller.tell({ type: 'truncate', ...notice });
    }
  }

  async #writerFor(header: RelationHeader | undefined): Promise<RowWriter> {
    if (!header) throw new Error('a row names a relation that its batch lacks');
    const key = JSON.stringify(header);
    const writer =
      this.#writers.get(key) ??
      new RowWriter(header, await this.#tableOf(header.oid), this.#pipeline.database, this.#audiences);
    this.#writers.set(key, writer);
    return writer;
  }

  async #tableOf(oid: number): Promise<Table> {
    const node = this.#catalog.lineage.get(oid);
    const name = node ? qualified(node.table) : '';
    if (!this.#catalog.peek(name)) await this.#catalog.load([name]);
    const table = this.#catalog.peek(name);
    if (!table) throw new Error(`the relation ${oid} has changes but was never described`);
    return table;
  }
}
