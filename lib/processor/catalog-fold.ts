import { arrears, forget, newsOf, objection, tellsRemoval } from '../catalog/behavior.js';
import { qualified, type Statement } from '../catalog/description.js';
import { foldMoves, type Outcome } from '../catalog/fold.js';
import { keyWarnings } from '../catalog/key-warnings.js';
import type { Move } from '../catalog/lineage.js';
import { principalOf, type Table } from '../catalog/table.js';
import type { Pipeline } from '../config/pipeline.js';
import type { Audiences } from './audience.js';
import { backfillsFor, type Circumstances } from './backfill-causes.js';
import type { Catalog } from './catalog.js';
import { Halt } from './halt.js';
import { tellArrivals, tellDepartures, tellTruncate } from './partition-events.js';
import type { Scheduler } from './scheduler.js';
import { tellNews } from './schema-events.js';
import type { Teller } from './teller.js';

/** Folds what happens to whole tables: changes the catalog, tells subscribers, and queues the backfills that follow. */
export class CatalogFold {
  readonly #pipeline: Pipeline;
  readonly #catalog: Catalog;
  readonly #audiences: Audiences;
  readonly #scheduler: Scheduler;

  constructor(pipeline: Pipeline, catalog: Catalog, audiences: Audiences, scheduler: Scheduler) {
    this.#pipeline = pipeline;
    this.#catalog = catalog;
    this.#audiences = audiences;
    this.#scheduler = scheduler;
  }

  /** Forgets, without a word, the tables that a new configuration leaves out: they were not dropped. */
  async narrow(): Promise<void> {
    const outcomes = await this.#foldMoves(this.#catalog.lineage.narrow());
    forget(outcomes);
    for (const outcome of outcomes) this.#reconcile(outcome);
  }

  async describe(statement: Statement, teller: Teller): Promise<void> {
    const { behavior } = this.#pipeline;
    const { lineage } = this.#catalog;
    const phase = lineage.adopted === null ? 'first' : lineage.isAdopted ? 'running' : 'changed';
    this.#catalog.changeIndex();
    const outcomes = await this.#foldMoves(lineage.apply(statement));
    const reason = objection(outcomes, behavior);
    if (reason !== null) throw new Halt(reason);

    for (const outcome of outcomes) tellDepartures(outcome, behavior, teller);
    const announced = new Map<Table, string[]>();
    for (const news of newsOf(outcomes, behavior)) {
      announced.set(news.table, tellNews(news, statement.witness?.command, teller, this.#audiences));
      // A column that an earlier behaviour or exclusion held back has values that were never sent.
      const adds = news.kind === 'changed' && news.changes.some(({ type }) => type === 'add_column');
      if (adds && statement.adoption)
        this.#scheduler.request(news.table, { reason: 'rewrite', subscriptions: news.audience });
    }
    for (const outcome of outcomes) this.#reconcile(outcome);
    for (const outcome of outcomes) {
      tellArrivals(outcome, statement, teller);
      for (const warning of keyWarnings(outcome.table)) teller.warn(warning);
      // A table made anew may keep the audience of one whose drop was withheld.
      const { table } = outcome;
      const newAudience = outcome.kind === 'described' && outcome.created ? table.audience : announced.get(table);
      this.#schedule(outcome, { pipeline: this.#pipeline, phase, statement, newAudience: newAudience ?? [] });
    }
    if (statement.adoption?.last) await this.#catchUp(teller);
  }

  async truncate(oids: number[], teller: Teller): Promise<void> {
    if (!tellsRemoval(this.#pipeline.behavior)) return;
    const tables = new Set<Table | undefined>();
    for (const oid of oids) tables.add(await this.#catalog.tableOf(oid));
    const truncated = new Set(oids);
    for (const table of tables) {
      if (!table) throw new Error('a relation was truncated that was never described');
      tellTruncate(table, truncated, teller);
    }
  }

  #reconcile(outcome: Outcome): void {
    const table = (outcome.kind === 'renamed' && outcome.heir) || outcome.table;
    const rekeyed = outcome.kind === 'described' && outcome.changes.some(({ type }) => type === 'alter_primary_key');
    // A name that was given up may have been taken by the same statement.
    const isGone = outcome.kind !== 'described' && table === outcome.table;
    this.#scheduler.reconcile(qualified(outcome.table), isGone ? { ...table, shape: null } : table, { rekeyed });
  }

  #schedule(outcome: Outcome, circumstances: Circumstances): void {
    if (outcome.kind !== 'described') return;
    const { table, newcomers } = outcome;
    // CREATE TABLE AS sends its rows first, so it was taken for an older table until now.
    for (const oid of circumstances.statement.witness?.created ?? []) {
      if (!table.members.has(oid) || newcomers.includes(oid)) continue;
      const own = principalOf(table)?.oid;
      this.#scheduler.cancel(table, (job, hasBegun) => !hasBegun && (job.partition?.oid ?? own) === oid);
    }
    for (const request of backfillsFor(outcome, circumstances)) this.#scheduler.request(table, request);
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
    await this.#catalog.load(moves.flatMap(({ from, to }) => [from, to].flatMap((n) => (n ? qualified(n.table) : []))));
    return foldMoves(moves, (name) => this.#catalog.change(name));
  }
}
