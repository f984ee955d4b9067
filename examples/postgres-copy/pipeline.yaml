# COPY_URL=postgres://localhost/reports npx pgwake dev --handler ./handler.ts
pipeline:
  name: shop
source:
  url: postgres://postgres:${PGPASSWORD}@localhost/shop
  tables: public.*
subscriptions:
  - name: copy
    ordering: key
    shards: 4
