import { batchHandler, type HandlerOptions, type SubscriberHandler } from '../subscriber/index.js';
import { Copy, type CopyOptions } from './copy.js';

export { type ApplyOptions, applyEvents } from './apply.js';
export { Copy, type CopyConnection, type CopyOptions } from './copy.js';
export type { Naming, TableName } from './names.js';

/** A Lambda handler that keeps a copy of its subscription's tables in another PostgreSQL. */
export function postgresCopy(options: CopyOptions & HandlerOptions): SubscriberHandler {
  const copy = new Copy(options);
  return batchHandler((events) => copy.apply(events), options);
}
