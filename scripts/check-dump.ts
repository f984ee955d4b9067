// Dumps a database that has pgwake's objects, restores it on another server, and uses the copy.
// Needs pg_dump, pg_restore and psql on the PATH, no older than the embedded server.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import type pg from 'pg';
import { withPipeline, withServer } from '../test/support/standalone.js';
import { until } from '../test/support/until.js';

const tables = 'public.*';
const folder = fs.mkdtempSync(path.join(os.tmpdir(), 'pgwake-dump-'));
const script = path.join(folder, 'dump.sql');
const schema = path.join(folder, 'schema.sql');
const archive = path.join(folder, 'dump.custom');

const PSQL = ['psql', '--no-psqlrc', '--set=ON_ERROR_STOP=1', '--file'];
const RESTORES: Record<string, string[]> = {
  'a script': [...PSQL, script],
  'the schema alone': [...PSQL, schema],
  'an archive, in parallel': ['pg_restore', '--exit-on-error', '--jobs=2', archive],
  'an archive, in one transaction': ['pg_restore', '--single-transaction', archive],
};

function run([program, ...args]: string[], url: string): void {
  execFileSync(String(program), [`--dbname=${url}`, ...args], { stdio: ['ignore', 'ignore', 'inherit'] });
}

async function dump(client: pg.Client, url: string): Promise<void> {
  await client.query('create table orders (id int primary key); create table notes (id int primary key)');
  await withPipeline({ url, tables }, async (events) => {
    await client.query('alter table orders add amount numeric; insert into orders values (1, 2.50)');
    await client.query('alter table notes drop constraint notes_pkey; insert into notes values (1)');
    await until('the changes', () => events.some(({ type }) => type === 'alter_primary_key'));
    run(['pg_dump', `--file=${script}`], url);
    run(['pg_dump', '--schema-only', `--file=${schema}`], url);
    run(['pg_dump', '--format=custom', `--file=${archive}`], url);
  });
}

async function useCopy(client: pg.Client, url: string, hasRows: boolean): Promise<void> {
  assert.deepEqual((await client.query('table orders')).rows, hasRows ? [{ id: 1, amount: '2.50' }] : []);
  await client.query('alter table orders add note text; update orders set amount = 3; update notes set id = 2');
  // The copy has the first pipeline's publications, but not its slot or state.
  await withPipeline({ url, tables, 'slot.name': 'copy' }, async (events) => {
    await client.query('alter table orders rename note to remark');
    await until('the rename in the copy', () => events.some(({ type }) => type === 'rename_column'));
  });
}

try {
  await withServer(dump);
  for (const [name, command] of Object.entries(RESTORES)) {
    await withServer(async (client, url) => {
      run(command, url);
      await useCopy(client, url, !command.includes(schema));
    });
    console.log(`ok: ${name}`);
  }
} finally {
  fs.rmSync(folder, { recursive: true });
}
