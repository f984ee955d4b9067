import type { Config } from '../config/pipeline.js';
import { messageOf } from '../failure.js';
import { readSlotState, type SlotState } from '../poller/slot-metrics.js';
import { withClient } from '../postgres/connection.js';
import { explain } from '../postgres/explain.js';
import type { Store } from '../protocol/services.js';
import { type Checkpoint, readPipeline, readReaderRecord } from '../protocol/state.js';
import { atCheckpoint } from './committed.js';
import { type BackfillStatus, readBackfills } from './progress.js';

export interface StatusPorts {
  config: Config;
  store: Store;
  /** About how many messages wait in a subscription's queue, or with null, in the WAL queue. */
  depthOf(subscription: string | null): Promise<number>;
  /** The same for a subscription's dead-letter queue. */
  deadLettersOf?(subscription: string): Promise<number>;
}

/** What could not be found out, and why. */
export interface Unknown {
  error: string;
}

export type Depth = { messages: number } | Unknown;

/** Plain JSON. */
export interface Status {
  pipeline: string;
  /** `scan.startup.mode: snapshot` has done its work. */
  finished: boolean;
  slot: { name: string } & (({ exists: true } & SlotState) | { exists: false } | Unknown);
  /** Null until the processor has taken a batch. */
  checkpoint: Pick<Checkpoint, 'run' | 'sequence' | 'position' | 'gap' | 'halt'> | null;
  /** The LSN up to which the reader has let the slot go. Null until a reader has run. */
  acknowledged: string | null;
  walQueue: Depth;
  subscriptions: ({ name: string; deadLetters?: Depth } & Depth)[];
  backfills: BackfillStatus[];
}

/** Needs the stored state. A database or a queue that does not answer only leaves its own part unknown. */
export async function readStatus({ config, store, depthOf, deadLettersOf }: StatusPorts): Promise<Status> {
  const slot = await slotOf(config);
  const { checkpoint, backfills } = await atCheckpoint(store, async (checkpoint) => ({
    checkpoint,
    backfills: await readBackfills(store, checkpoint),
  }));
  const record = (await readReaderRecord(store))?.value;
  // The file may have been edited since the pipeline started.
  const { subscriptions } = checkpoint ? await readPipeline(store, checkpoint.config) : config.pipeline;
  const depth = (counting: Promise<number>): Promise<Depth> =>
    counting.then(
      (messages) => ({ messages }),
      (error: unknown) => ({ error: messageOf(error) }),
    );
  return {
    pipeline: config.pipeline.name,
    finished: record?.finished === true,
    slot,
    checkpoint: checkpoint ? briefly(checkpoint) : null,
    acknowledged: record?.acknowledged ?? null,
    walQueue: await depth(depthOf(null)),
    subscriptions: await Promise.all(
      subscriptions.map(async ({ name, maxAttempts }) => ({
        name,
        ...(await depth(depthOf(name))),
        ...(maxAttempts && deadLettersOf && { deadLetters: await depth(deadLettersOf(name)) }),
      })),
    ),
    backfills,
  };
}

function briefly({ run, sequence, position, gap, halt }: Checkpoint): Status['checkpoint'] {
  return { run, sequence, position, gap, halt };
}

async function slotOf({ connection, pipeline: { slot: name } }: Config): Promise<Status['slot']> {
  try {
    const state = await withClient(connection, 'status', (client) => readSlotState(client, name));
    return state ? { name, exists: true, ...state } : { name, exists: false };
  } catch (error) {
    return { name, error: explain(error, connection).message };
  }
}
