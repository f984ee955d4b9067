import { setTimeout as sleep } from 'node:timers/promises';
import type pg from 'pg';
import type { Config } from '../config/pipeline.js';
import { Failure } from '../failure.js';
import { withClient } from './connection.js';
import { INSTALL_LOCK, isRegistered } from './install.js';
import { hasCode, identifier, rows, SQLSTATE, transaction } from './query.js';
import { OURS } from './sql/installation.js';
import { publicationNames } from './sql/publishing.js';
import { dropUnusedTriggers } from './triggers.js';

const RETRY_MS = 100;

/**
 * Drops the pipeline's slot and publications, then whatever of ours no other pipeline uses.
 * A slot or publication that pgwake did not make is left alone, whatever its name.
 */
export async function teardown({ pipeline: { slot }, connection }: Config, patienceMs: number = 10_000): Promise<void> {
  await withClient(connection, 'teardown', async (client) => {
    if (!(await isRegistered(client, slot))) return;
    await persist(patienceMs, `The slot ${slot} is still in use: stop its reader, then try again.`, () =>
      rows(
        client,
        'select pg_drop_replication_slot(slot_name) from pg_replication_slots where slot_name = $1 and database = current_database()',
        [slot],
      ),
    );
    await persist(
      patienceMs,
      `The slot ${slot} is dropped, but an open transaction is using pgwake's tables: try again when it has ended.`,
      () => transaction(client, () => unregister(client, slot)),
    );
  });
}

async function persist(patienceMs: number, advice: string, attempt: () => Promise<unknown>): Promise<void> {
  for (const end = Date.now() + patienceMs; ; await sleep(RETRY_MS)) {
    try {
      await attempt();
      return;
    } catch (error) {
      if (!hasCode(error, SQLSTATE.objectInUse, SQLSTATE.lockNotAvailable)) throw error;
      if (Date.now() > end) throw new Failure('operator', advice, { cause: error });
    }
  }
}

async function unregister(client: pg.Client, slot: string): Promise<void> {
  await client.query(INSTALL_LOCK);
  const publications = Object.values(publicationNames(slot)).map(identifier);
  await client.query(`drop publication if exists ${publications.join(', ')}`);
  const logs = await rows<{ log: string; schema: string | null }>(
    client,
    `select c.oid::regclass::text as log,
       case when obj_description(c.relnamespace, 'pg_namespace') = $2 then c.relnamespace::regnamespace::text end as schema
     from pgwake.pipelines p join pg_class c on c.oid = p.ddl_log
     where p.slot = $1 and obj_description(c.oid, 'pg_class') = $2
       and not exists (select from pgwake.pipelines other where other.slot <> $1 and other.ddl_log = p.ddl_log)`,
    [slot, OURS],
  );
  await rows(client, 'delete from pgwake.pipelines where slot = $1', [slot]);
  await dropUnusedTriggers(client);
  if (!(await rows(client, 'select from pgwake.pipelines')).length) await client.query('drop schema pgwake cascade');
  for (const { log, schema } of logs) {
    await dropUnlessUsed(client, `table ${log}`);
    if (schema) await dropUnlessUsed(client, `schema ${schema}`);
  }
}

/** Users may have built on the log, with a view for one. */
async function dropUnlessUsed(client: pg.Client, what: string): Promise<void> {
  await client.query('savepoint dropping');
  try {
    await client.query(`drop ${what}`);
  } catch (error) {
    if (!hasCode(error, SQLSTATE.dependentObjects)) throw error;
    await client.query('rollback to dropping');
  }
}
