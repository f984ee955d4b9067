import type { Batch, RelationHeader, Transaction, WalRecord } from '../protocol/batch.js';

export type Commit = Omit<Transaction, 'records'>;
export type Contents = Pick<Batch, 'relations' | 'transactions'>;

/** Of values, before compression. Most batches then fit a message; the rest go by way of S3. */
export const BATCH_BYTES = 400_000;

/** About what a record and a transaction take beside their values. */
const RECORD_BYTES = 30;
const TRANSACTION_BYTES = 90;

/** Gathers records into the contents of the next batch. */
export class Batcher {
  #relations = new Map<RelationHeader, number>();
  #transactions: Transaction[] = [];
  #commit: Commit | undefined;
  #records: WalRecord[] = [];
  #bytes = 0;

  get empty(): boolean {
    return this.#transactions.length === 0;
  }

  get full(): boolean {
    return this.#bytes >= BATCH_BYTES;
  }

  /** The index by which this batch's rows name the relation. */
  indexOf(header: RelationHeader): number {
    let index = this.#relations.get(header);
    if (index === undefined) {
      index = this.#relations.size;
      this.#relations.set(header, index);
      this.#bytes += JSON.stringify(header).length;
    }
    return index;
  }

  add(commit: Commit, record: WalRecord, bytes: number): void {
    if (commit !== this.#commit) {
      this.#commit = commit;
      this.#records = [];
      this.#transactions.push({ ...commit, records: this.#records });
      this.#bytes += TRANSACTION_BYTES;
    }
    this.#records.push(record);
    this.#bytes += bytes + RECORD_BYTES;
  }

  cut(): Contents {
    const contents = { relations: [...this.#relations.keys()], transactions: this.#transactions };
    this.#relations = new Map();
    this.#transactions = [];
    this.#commit = undefined;
    this.#bytes = 0;
    return contents;
  }
}
