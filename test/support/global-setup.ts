import fs from 'node:fs';
import path from 'node:path';
import type { TestProject } from 'vitest/node';
import { startPostgres } from '../../lib/local/postgres.js';

declare module 'vitest' {
  interface ProvidedContext {
    postgresPort: number;
    /** For what must be decided before a test has a database. */
    postgresMajor: number;
  }
}

/** Starts the server that tests share, each in a database of its own. */
export default async function setup(project: TestProject): Promise<() => Promise<void>> {
  const server = await startPostgres({
    settings: {
      max_connections: '200',
      max_replication_slots: '100',
      max_wal_senders: '50',
      max_locks_per_transaction: '1024',
    },
  });
  project.provide('postgresPort', server.port);
  project.provide('postgresMajor', Number(fs.readFileSync(path.join(server.directory, 'PG_VERSION'), 'utf8')));
  return server.stop;
}
