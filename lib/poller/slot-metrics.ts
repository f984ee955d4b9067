import type pg from 'pg';
import { rows } from '../postgres/query.js';
import { readReaderRecord } from '../protocol/state.js';
import type { PollerPorts } from './poller.js';

interface SlotState {
  active: boolean;
  invalid: boolean;
  retained: string | null;
  lag: string | null;
}

/** Measures the slot from outside the reader, so that the figures go on when the reader does not. */
export async function measureSlot(client: pg.Client, { config, store, telemetry }: PollerPorts): Promise<void> {
  const { slot: name } = config.pipeline;
  const { meter, log } = telemetry;
  // Read first: the record is written after the slot is made, so a first start never looks like a loss.
  const record = (await readReaderRecord(store))?.value;
  const hasRun = record !== undefined && !record.finished;
  const [slot] = await rows<SlotState>(
    client,
    `select active,
       coalesce(to_jsonb(s)->>'wal_status' = 'lost' or to_jsonb(s)->>'invalidation_reason' is not null, false) as invalid,
       pg_wal_lsn_diff(pg_current_wal_lsn(), restart_lsn)::text as retained,
       pg_wal_lsn_diff(pg_current_wal_lsn(), confirmed_flush_lsn)::text as lag
     from pg_replication_slots s where slot_name = $1 and database = current_database()`,
    [name],
  );
  const lost = slot ? slot.invalid : hasRun;
  meter.gauge('SlotLost', Number(lost));
  meter.gauge('SlotActive', Number(slot?.active ?? false));
  meter.gauge('SlotRetainedBytes', Math.max(0, Number(slot?.retained ?? 0)));
  meter.gauge('SlotLagBytes', Math.max(0, Number(slot?.lag ?? 0)));
  if (lost) log.error(`The slot ${name} is ${slot ? 'invalid' : 'gone'}: the reader's log says what to do.`);
}
