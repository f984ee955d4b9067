import type pg from 'pg';
import { scopeOf } from '../catalog/scope.js';
import type { Pipeline } from '../config/pipeline.js';
import { planMembership } from './membership.js';
import { wantsAllTables } from './publications.js';
import { relationName, row, rows } from './query.js';
import type { Holding } from './sql/role.js';
import type { SetupPlan } from './sql/setup.js';
import { capturedOf, survey } from './survey.js';

/** Reads what the printed SQL depends on. Any role that can log in may. */
export async function planSetup(client: pg.Client, pipeline: Pipeline, role?: string): Promise<SetupPlan> {
  const { major, self } = await row<{ major: number; self: string | null }>(
    client,
    `select current_setting('server_version_num')::int / 10000 as major,
       case when not (rolsuper or rolcreaterole) then rolname end as self
     from pg_roles where rolname = current_user`,
  );
  const relations = await survey(client, pipeline.slot, scopeOf(pipeline), major);
  const holdings = await rows<Holding>(
    client,
    `select relnamespace::regnamespace::text as schema, array_agg(oid::regclass::text order by relname) as tables,
       array_agg(distinct relowner::regrole::text) as owners, bool_or(relrowsecurity) as "hasRowSecurity"
     from pg_class where oid = any($1) group by relnamespace order by 1`,
    [capturedOf(relations).map(({ oid }) => oid)],
  );
  const unlisted = relations.map((relation) => ({ ...relation, inserts: false }));
  const steps = planMembership(unlisted, { major, allTables: false, own: [] });
  const listed = new Set(steps.find(({ kind }) => kind === 'inserts')?.relations);
  return {
    pipeline,
    major,
    role: role ?? self ?? `${pipeline.slot}_reader`,
    holdings,
    allTables: wantsAllTables(pipeline, relations, major),
    listed: relations.filter(({ oid }) => listed.has(oid)).map(relationName),
  };
}
