import { isCarried } from './descriptions.js';

/**
 * UPDATE and DELETE fail on a published table with no replica identity. So the statement that takes a table's identity
 * away also gives it another, under the lock that it holds anyway. Leaving the publication could deadlock.
 */
export function identityFunctions(major: number): string {
  return `
create table if not exists pgwake.forced (relation regclass not null);
alter table pgwake.forced replica identity full;

create or replace function pgwake.keep_identity(target oid) returns void language plpgsql
set search_path = pg_catalog, pg_temp as $$
declare
  kind "char" := (select relreplident from pg_class where oid = target and relkind = 'r' order by age(xmin) limit 1);
  keyed boolean;
  -- From 18 on, FULL is no identity for a table with a column that the stream cannot carry.
  unfit boolean := ${
    major < 18
      ? 'false'
      : `exists (select from pg_attribute a
    where attrelid = target and attnum > 0 and not attisdropped and not (${isCarried(major)}))`
  };
  listing record;
begin
  if kind is null then
    return;
  elsif kind <> 'f' then
    delete from pgwake.forced where relation = target;
    if pg_get_replica_identity_index(target) is not null then
      return;
    end if;
  end if;
  keyed := exists (select from pg_index where indrelid = target and indisprimary and indimmediate and indisvalid
    and indexrelid::regclass::text <> indexrelid::text);
  perform set_config('pgwake.nested', 'on', true);
  if kind = 'f' and keyed and exists (select from pgwake.forced where relation = target) then
    execute format('alter table only %s replica identity default', target::regclass);
    delete from pgwake.forced where relation = target;
  elsif kind <> 'f' or unfit then
    for listing in
      with recursive line (oid) as (
        select target
        union
        select inhparent from line join pg_class c on c.oid = line.oid and c.relispartition join pg_inherits on inhrelid = c.oid
      )
      select pubname, prrelid from line join pg_publication_rel on prrelid = line.oid join pg_publication p on p.oid = prpubid
      where pubname::text in (select slot || '_updates' from pgwake.pipelines)
    loop
      if unfit and not (keyed and kind <> 'f') then
        execute format('alter publication %I drop table only %s', listing.pubname, listing.prrelid::regclass);
        continue;
      end if;
      execute format('alter table only %s replica identity %s', target::regclass, case when keyed then 'default' else 'full' end);
      insert into pgwake.forced select target where not keyed;
      exit;
    end loop;
  end if;
  perform set_config('pgwake.nested', '', true);
exception when others then
  raise log 'pgwake could not keep the replica identity of %: %', target::regclass, sqlerrm;
end $$;`;
}
