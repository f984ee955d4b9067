import { expect, test } from 'vitest';
import { TICKS } from '../e2e/workload.js';
import { startTrial } from '../support/trial.js';

const SLOT = 'pg_replication_slots where database = current_database()';
const SENDER = `pg_stat_activity join pg_stat_replication using (pid) where pid = (select active_pid from ${SLOT})`;

test('a stalled processor holds PostgreSQL back, so a backlog stays in the WAL', async () => {
  const trial = await startTrial();
  await trial.sql(TICKS);
  await trial.start({ tables: 'ticks' });
  await trial.settle();
  trial.stalled = true;
  // Small on disk, and 200 MB on the wire.
  await trial.sql("insert into ticks select n, repeat('x', 100000) from generate_series(1, 2000) n");
  let blockedFor = 0;
  let sent = 0;
  await trial.until('the sender to stay blocked', async () => {
    const blocked = (await trial.sql(`select from ${SENDER} and wait_event ilike 'WalSenderWriteData'`)).length;
    blockedFor = blocked && sent === trial.walMessages.length ? blockedFor + 1 : 0;
    sent = trial.walMessages.length;
    return blockedFor === 25;
  });

  trial.stalled = false;
  await trial.settle(90);
  expect(trial.rows.map(({ key }) => key)).toEqual(await trial.sql('select id from ticks order by id'));
});
