import { qualified } from '../catalog/description.js';
import type { Pipeline } from '../config/pipeline.js';
import {
  type Batch,
  isAlike,
  type RelationHeader,
  type RowRecord,
  type Transaction,
  type WalRecord,
} from '../protocol/batch.js';
import type { Position } from '../protocol/position.js';
import { Audiences } from './audience.js';
import { type BackfillState, takeSignal, takeStep } from './backfill-records.js';
import type { Catalog } from './catalog.js';
import { CatalogFold } from './catalog-fold.js';
import { Outbox } from './delivery.js';
import { Halt } from './halt.js';
import { History } from './history.js';
import type { Jobs } from './jobs.js';
import { type RowContext, RowWriter } from './row-events.js';
import { Scheduler } from './scheduler.js';
import { commitFields, Teller } from './teller.js';

type Reads = Extract<WalRecord, { 0: 'reads' }>;
type Notice = Exclude<WalRecord, RowRecord | Reads>;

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

/** (state, batch) gives (state, events). Its only I/O is the catalog's lazy reading of tables. */
export class Fold {
  readonly #pipeline: Pipeline;
  readonly #state: BackfillState;
  readonly #tables: CatalogFold;
  readonly #audiences: Audiences;
  /** By OID. Emptied by any change to the catalog. */
  readonly #writers = new Map<number, { header: RelationHeader; writer: RowWriter }>();

  constructor(pipeline: Pipeline, catalog: Catalog, jobs: Jobs) {
    this.#pipeline = pipeline;
    this.#audiences = new Audiences(pipeline.subscriptions);
    const scheduler = new Scheduler(jobs, catalog.lineage, this.#audiences);
    this.#state = { catalog, jobs, scheduler };
    this.#tables = new CatalogFold(pipeline, catalog, this.#audiences, scheduler);
  }

  /** Takes up a new configuration. */
  async narrow(run: number): Promise<void> {
    this.#writers.clear();
    this.#state.scheduler.moveTo(`run-${run}`);
    await this.#tables.narrow();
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
        scheduler: this.#state.scheduler,
      };
      for (const record of transaction.records) {
        if (folded.taken === limit) return;
        if (record[0] === 'i' || record[0] === 'u' || record[0] === 'd') {
          const header = batch.relations[record[2]];
          const writer = writers[record[2]] ?? this.#known(header) ?? (await this.#writerFor(header));
          writers[record[2]] = writer;
          writer.write(record, context);
        } else if (record[0] === 'reads') {
          await this.#takeReads(record, batch.relations[record[3]], context);
        } else {
          await this.#takeNotice(record, transaction, folded);
          writers = [];
        }
        folded.position = transaction.at + record[1];
        folded.taken++;
      }
    }
  }

  async #takeNotice(record: Notice, transaction: Transaction, { outbox, history, warnings }: Folded): Promise<void> {
    const context = { database: this.#pipeline.database, audiences: this.#audiences, outbox, history, warnings };
    const teller = new Teller(context, transaction, record[1]);
    this.#state.scheduler.moveTo(transaction.at + record[1]);
    switch (record[0]) {
      case 'truncate':
        return this.#tables.truncate(record[2], teller);
      case 'describe':
        this.#writers.clear();
        for (const statement of record[2]) await this.#tables.describe(statement, teller);
        return;
      case 'signal': {
        const warning = await takeSignal(record[2], this.#state);
        if (warning) warnings.push(warning);
        return;
      }
      default:
        return takeStep(record, transaction.time, this.#state, teller);
    }
  }

  async #takeReads(record: Reads, header: RelationHeader | undefined, context: RowContext): Promise<void> {
    const { jobs } = this.#state;
    const [, at, id, , tuples] = record;
    const [job, progress] = [jobs.get(id), jobs.progress[id]];
    if (!job || !progress) return;
    const writer = this.#known(header) ?? (await this.#writerFor(header));
    // The relation has left the job's table since the job began.
    if (qualified(writer.table) !== job.table) return;
    writer.read(tuples, context.at + at, job.subscriptions, context);
    jobs.progress[id] = { ...progress, rows: progress.rows + tuples.length };
  }

  #known(header: RelationHeader | undefined): RowWriter | undefined {
    const known = header && this.#writers.get(header.oid);
    return known && isAlike(header, known.header) ? known.writer : undefined;
  }

  async #writerFor(header: RelationHeader | undefined): Promise<RowWriter> {
    if (!header) throw new Error('a row names a relation that its batch lacks');
    const table = await this.#state.catalog.tableOf(header.oid);
    if (!table) throw new Error(`the relation ${header.oid} has changes but was never described`);
    const writer = new RowWriter(header, table, this.#pipeline.database, this.#audiences);
    this.#writers.set(header.oid, { header, writer });
    return writer;
  }
}
