# npx pgwake dev --handler ./handler.ts
#
#   create table orders (id bigint primary key, status text not null, email text);
#   alter table orders replica identity full;  -- so that an update tells the old status
pipeline:
  name: shop
source:
  url: postgres://postgres:${PGPASSWORD}@localhost/shop
  tables: public.orders
  scan.startup.mode: latest-offset
subscriptions:
  - name: shipped
    events: update
    when: after.status = 'shipped' AND before.status <> 'shipped'
    # One order's trouble holds up few others, and is set aside after five attempts.
    ordering: key
    on-failure: dead-letter
