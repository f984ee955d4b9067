import type { Adoption, Description, Statement } from '../catalog/description.js';
import { Failure } from '../failure.js';
import { ENTRY_VERSION } from '../postgres/sql/log.js';

/** The `description` of one row of the DDL log. */
interface Entry {
  version?: number;
  oid?: number;
  relation?: Description;
  dropped?: boolean;
  /** It is the last of its statement. */
  last?: boolean;
  adoption?: Adoption;
}

/** Gathers the DDL log's rows into statements. */
export class Statements {
  #relations = new Map<number, Description>();
  #dropped: number[] = [];
  #open = false;

  /** Whether rows are waiting for `flush`. */
  get pending(): boolean {
    return this.#open;
  }

  /** Takes one row's description, and returns the statements that are now complete. */
  take(json: string): Statement[] {
    const entry: Entry | null = JSON.parse(json);
    // Others may write to the log too.
    if (typeof entry?.version !== 'number') return [];
    if (entry.version > ENTRY_VERSION) {
      throw new Failure(
        'operator',
        'A newer pgwake is writing to the DDL log of this database: upgrade this pipeline.',
      );
    }
    this.#open = true;
    if (entry.relation) this.#relations.set(entry.relation.oid, entry.relation);
    if (entry.dropped && entry.oid) this.#dropped.push(entry.oid);
    return entry.last ? this.flush(entry.adoption) : [];
  }

  flush(adoption?: Adoption): Statement[] {
    if (!this.#open) return [];
    const statement = { relations: [...this.#relations.values()], droppedRelations: this.#dropped, adoption };
    this.#relations = new Map();
    this.#dropped = [];
    this.#open = false;
    return [statement];
  }
}
