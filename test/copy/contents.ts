import type { TestDatabase } from '../support/postgres.js';

/** The columns, key and rows of each table in the schemas, as PostgreSQL prints them. Partitions count as their parent. */
export async function contentsOf({ sql }: Pick<TestDatabase, 'sql'>, schemas: string[]) {
  const tables = await sql(`
    select c.oid::regclass::text as name,
      (select substring(pg_get_indexdef(indexrelid) from 'btree (.*)') from pg_index
        where indrelid = c.oid and (indisprimary or indisreplident) order by indisreplident desc limit 1) as key,
      array(select quote_ident(attname) from pg_attribute
        where attrelid = c.oid and attnum > 0 and not attisdropped and attname <> '_pgwake_partition' order by attnum) as names,
      array(select concat_ws(' ', attname, format_type(atttypid, atttypmod), attnotnull, pg_get_expr(adbin, adrelid))
        from pg_attribute left join pg_attrdef on (adrelid, adnum) = (attrelid, attnum)
        where attrelid = c.oid and attnum > 0 and not attisdropped and attname <> '_pgwake_partition' order by attnum) as columns
    from pg_class c where relkind in ('r', 'p') and relnamespace::regnamespace::text = any('{${schemas}}')
      and not exists (select from pg_inherits where inhrelid = c.oid)`);
  const contents: Record<string, { key: string | null; columns: string[]; rows: string[] }> = {};
  for (const { name, key, names, columns } of tables) {
    const text = `row(${names})::text`;
    const rows =
      await sql(`select left(${text}, 60) || case when length(${text}) > 60 then md5(${text}) else '' end as text
      from ${name}`);
    contents[name] = { key, columns, rows: rows.map((row) => row.text).sort() };
  }
  return contents;
}

export function urlOf({ port, name }: TestDatabase): string {
  return `postgres://postgres@127.0.0.1:${port}/${name}`;
}
