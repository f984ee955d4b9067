import fs from 'node:fs';
import path from 'node:path';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { startCloud } from '../support/cloud.js';
import { Command, pgwake } from '../support/command.js';
import { pipelineFile } from '../support/pipeline-file.js';
import { createDatabase } from '../support/postgres.js';

const EXAMPLE = path.resolve('examples/order-shipped');

test('the example mails only about the order that ships, and status shows its dead-letter queue', async () => {
  const database = await createDatabase();
  await database.sql(
    'create table orders (id bigint primary key, status text not null, email text)',
    'alter table orders replica identity full',
    "insert into orders values (1, 'shipped', 'a@example.com'), (2, 'paid', 'b@example.com')",
  );
  const { source, subscriptions } = parse(fs.readFileSync(path.join(EXAMPLE, 'pipeline.yaml'), 'utf8'));
  const yaml = pipelineFile(database, { tables: source.tables, subscriptions: [{ ...subscriptions[0], shards: 1 }] });
  const endpoint = ['--endpoint', (await startCloud()).endpoint];
  const dev = await new Command(['dev', '--handler', path.join(EXAMPLE, 'handler.ts'), ...endpoint], yaml).ready();
  await database.sql("update orders set status = 'shipped' where id = 1", "update orders set status = 'shipped'");
  await dev.until('a mail', () => dev.events.length);
  expect((await pgwake(['status', ...endpoint], yaml)).stdout).toMatch(/shipped \(.*, dead letters \(0 waiting\)/);
  expect(await dev.stop()).toBe(0);
  expect(dev.events).toMatchObject([{ to: 'b@example.com', subject: 'Order 2 is on its way' }]);
});
