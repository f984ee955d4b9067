import { postgresCopy } from 'pgwake/copy';

export const handler = postgresCopy({
  connection: () => {
    if (!process.env.COPY_URL) throw new Error('Set COPY_URL to the database that is to hold the copy.');
    return process.env.COPY_URL;
  },
  tableName: ({ schema, name }) => ({ schema: `shop_${schema}`, name }),
});
