import { changeHandler } from 'pgwake/subscriber';
import { send } from './mail.js';
import type { Tables } from './tables.js';

// The subscription's `when` lets through only the update that ships an order.
export const handler = changeHandler<Tables>(async (event) => {
  if (event.type !== 'update' || !event.after.email) return;
  await send({ to: event.after.email, subject: `Order ${event.after.id} is on its way`, idempotencyKey: event.id });
});
