import type pg from 'pg';
import { rows } from '../postgres/query.js';
import { readReaderRecord } from '../protocol/state.js';
import type { PollerPorts } from './poller.js';

export interface SlotState {
  active: boolean;
  invalid: boolean;
  retainedBytes: number;
  lagBytes: number;
}

export async function readSlotState(client: pg.Client, name: string): Promise<SlotState | undefined> {
  const [slot] = await rows<SlotState>(
    client,
    `select active,
       coalesce(to_jsonb(s)->>'wal_status' = 'lost' or to_jsonb(s)->>'invalidation_reason' is not null, false) as invalid,
       greatest(pg_wal_lsn_diff(pg_current_wal_lsn(), restart_lsn), 0)::float8 as "retainedBytes",
       greatest(pg_wal_lsn_diff(pg_current_wal_lsn(), confirmed_flush_lsn), 0)::float8 as "lagBytes"
     from pg_replication_slots s where slot_name = $1 and database = current_database()`,
    [name],
  );
  return slot;
}

/** Measures the slot from outside the reader, so that the figures go on when the reader does not. */
export async function measureSlot(client: pg.Client, { config, store, telemetry }: PollerPorts): Promise<void> {
  const { slot: name } = config.pipeline;
  const { meter, log } = telemetry;
  // Read first: the record is written after the slot is made, so a first start never looks like a loss.
  const hasRun = (await readReaderRecord(store)) !== undefined;
  const slot = await readSlotState(client, name);
  // A snapshot that finishes removes its slot, perhaps since this poll began.
  const lost = slot ? slot.invalid : hasRun && !(await readReaderRecord(store))?.value.finished;
  meter.gauge('SlotLost', Number(lost));
  meter.gauge('SlotActive', Number(slot?.active ?? false));
  meter.gauge('SlotRetainedBytes', slot?.retainedBytes ?? 0);
  meter.gauge('SlotLagBytes', slot?.lagBytes ?? 0);
  if (lost) log.error(`The slot ${name} is ${slot ? 'invalid' : 'gone'}: the reader's log says what to do.`);
}
