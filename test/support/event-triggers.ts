/** SQL that disables every event trigger of the database. */
export const DISABLE_TRIGGERS = `do $$ declare name text; begin
  for name in select evtname from pg_event_trigger loop execute format('alter event trigger %I disable', name); end loop;
end $$`;
