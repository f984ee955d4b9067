import pg from 'pg';

/** Bad data, a broken constraint, SQL that does not fit, or a missing feature or schema. Trying again would not help. */
const UNFIT = /^(0A|22|23|3F|42)/;
const NO_PRIVILEGE = '42501';

/** A connection to the copy, inside a transaction. */
export class Session {
  readonly #client: pg.ClientBase;

  constructor(client: pg.ClientBase) {
    this.#client = client;
  }

  /** The extended protocol takes one statement only, whatever the text holds. */
  async run<Row extends pg.QueryResultRow>(text: string, values: unknown[] = []): Promise<Row[]> {
    const query = { text, values, queryMode: 'extended' };
    return (await this.#client.query<Row>(query)).rows;
  }

  /** Says whether the work was done. If PostgreSQL finds it unfit, it is undone and the transaction goes on. */
  async attempt(work: () => Promise<unknown>): Promise<boolean> {
    await this.run('savepoint attempt');
    let isDone = true;
    try {
      await work();
    } catch (error) {
      if (!(error instanceof pg.DatabaseError && UNFIT.test(String(error.code))) || error.code === NO_PRIVILEGE) {
        throw error;
      }
      await this.run('rollback to attempt');
      isDone = false;
    }
    await this.run('release attempt');
    return isDone;
  }

  /**
   * An event's SQL in parentheses, or null if it is not an expression that this database understands. It is tried
   * between square brackets, so text that closes a bracket of either kind fails here or where it is used.
   */
  async expression(sql: string, table?: string): Promise<string | null> {
    const from = table ? `from ${table}` : '';
    return (await this.attempt(() => this.run(`explain select array[${sql}\n] ${from}`))) ? `(${sql}\n)` : null;
  }

  /** An event's type as SQL, or `text` if this database has no such type. */
  async type(name: string): Promise<string> {
    // The line break ends any comment, which `regtype` would let through.
    return (await this.attempt(() => this.run('select $1::regtype', [name]))) ? `${name}\n` : 'text';
  }
}
