import { expect, test } from 'vitest';
import { seed } from '../support/seed.js';
import { startTrial } from '../support/trial.js';
import { createValueTable, expectValues, insertValues } from '../support/value-oracle.js';

const ROWS = 100;

const ODD_STYLES = [
  "datestyle = 'SQL, DMY'",
  'intervalstyle = sql_standard',
  "timezone = 'Asia/Kathmandu'",
  'bytea_output = escape',
  'extra_float_digits = -3',
];

test("values of every type survive the trip, as new rows and as old ones, whatever the server's styles", async () => {
  const trial = await startTrial();
  await createValueTable(trial.client);
  await trial.sql(
    'alter table v replica identity full',
    ...ODD_STYLES.map((style) => `alter database ${trial.client.database} set ${style}`),
  );
  await trial.start({ tables: 'public.v' });

  await insertValues(trial.client, ROWS, seed);
  await trial.sql('update v set id = id');
  await trial.settle();

  const inserted = trial.rows.filter((event) => event.type === 'insert').map((event) => event.after ?? {});
  await expectValues(trial.client, inserted, seed);

  const updates = trial.rows.filter((event) => event.type === 'update');
  updates.sort((a, b) => Number(a.key?.id) - Number(b.key?.id));
  expect(updates.map((event) => event.before)).toEqual(inserted);
  expect(updates.map((event) => event.after)).toEqual(inserted);
});
