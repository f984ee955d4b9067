import { type BackfillOrder, type BackfillReceipt, orderBackfill } from './backfill.js';
import { readSchemas, type SchemaQuestion, type SchemaReport } from './schema.js';
import { readStatus, type Status, type StatusPorts } from './status.js';

/** What the commands ask of a pipeline. All of it is plain JSON, so the deployed poller can answer too. */
export interface Inspector {
  status(): Promise<Status>;
  schema(question: SchemaQuestion): Promise<SchemaReport>;
  backfill(order: BackfillOrder): Promise<BackfillReceipt>;
}

export function inspectorOf(ports: StatusPorts): Inspector {
  return {
    status: () => readStatus(ports),
    schema: (question: SchemaQuestion) => readSchemas(ports.store, question),
    backfill: (order: BackfillOrder) => orderBackfill(ports, order),
  };
}
