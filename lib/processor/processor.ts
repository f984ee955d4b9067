import { scopeOf } from '../catalog/scope.js';
import { Failure, messageOf } from '../failure.js';
import type { Batch } from '../protocol/batch.js';
import { openBatch } from '../protocol/envelope.js';
import { START } from '../protocol/position.js';
import type { Revised, Store } from '../protocol/services.js';
import {
  type Checkpoint,
  KEYS,
  readCheckpoint,
  readIndex,
  readPipeline,
  readReaderRecord,
  STATE_VERSION,
} from '../protocol/state.js';
import type { Telemetry } from '../telemetry.js';
import { admit } from './admit.js';
import { eachAtOnce } from './at-once.js';
import { Catalog } from './catalog.js';
import { type DeliveryPorts, deliver } from './delivery.js';
import { Fold, type Folded } from './fold.js';
import { Jobs } from './jobs.js';

export interface ProcessorPorts extends DeliveryPorts {
  store: Store;
  telemetry: Telemetry;
  now?: () => number;
}

export interface WalMessage {
  body: string;
  firstReceivedAt: number;
  receiveCount: number;
}

/** A failing batch of a superseded run is given up after this many tries. */
const SUPERSEDED_TRIES = 3;
const MOST_WARNINGS = 10_000;

/** What a warm function keeps between batches. */
interface Warm {
  config: string;
  catalog: Catalog;
  jobs: Jobs;
  fold: Fold;
}

/** Takes the WAL queue's messages in order: delivers a batch's events, stores what it changed, moves the checkpoint. */
export class Processor {
  readonly #ports: ProcessorPorts;
  readonly #warned = new Set<string>();
  #warm: Warm | undefined;

  constructor(ports: ProcessorPorts) {
    this.#ports = ports;
  }

  /** Resolves when the message may be deleted. */
  async take(message: WalMessage): Promise<void> {
    const { store, overflow, telemetry } = this.#ports;
    const [batch, checkpoint] = await Promise.all([openBatch(message.body, overflow), readCheckpoint(store)]);
    if (!batch) return this.#markGap(checkpoint, 'A batch cannot be decoded');
    const verdict = admit(batch, checkpoint?.value);
    if (verdict === 'stale') return;
    if (verdict === 'gap') return this.#markGap(checkpoint, 'A batch went missing from the WAL queue');
    try {
      await this.#process(batch, checkpoint, message);
    } catch (error) {
      if (message.receiveCount < SUPERSEDED_TRIES) throw error;
      const reader = await readReaderRecord(store);
      if (reader?.value.run === batch.run) throw error;
      telemetry.log.warn(`A failing batch of an earlier run is left to the new run: ${messageOf(error)}`);
    }
  }

  async #process(batch: Batch, previous: Revised<Checkpoint> | undefined, message: WalMessage): Promise<void> {
    const { store, telemetry, now = Date.now } = this.#ports;
    const { run, sequence, config } = batch;
    const { warm, folded } = await this.#fold(batch, previous?.value);
    const { outbox, history, position, commit, halt, warnings } = folded;
    await deliver(outbox, { run, sequence, firstReceivedAt: message.firstReceivedAt, now: now() }, this.#ports);
    await history.save(store);
    const replaced = (
      await Promise.all([warm.catalog, warm.jobs].map((part) => part.save(`${run}.${sequence}`)))
    ).flat();
    await this.#move(previous, {
      version: STATE_VERSION,
      run,
      sequence,
      config,
      position: position ?? previous?.value.position ?? START,
      commit: commit ?? previous?.value.commit ?? null,
      gap: false,
      halt,
      catalog: warm.catalog.key,
      jobs: warm.jobs.key,
      progress: warm.jobs.progress,
    });
    if (halt === null) this.#warm = warm;
    else telemetry.log.error(halt);

    for (const warning of warnings) this.#warn(warning);
    telemetry.meter.count('EventsDelivered', outbox.size);
    const last = batch.transactions.at(-1);
    if (last) telemetry.meter.gauge('DeliveryLagMilliseconds', Math.max(0, now() - last.time));
    // Nothing leads to these any more, so failing to remove one only wastes its space.
    await eachAtOnce(replaced, (key) => store.removeDocument(key)).catch(() => {});
  }

  /** Once for each container, however often it comes up. */
  #warn(warning: string): void {
    if (this.#warned.size > MOST_WARNINGS) this.#warned.clear();
    if (!this.#warned.has(warning)) this.#ports.telemetry.log.warn(warning);
    this.#warned.add(warning);
  }

  async #fold(
    batch: Batch,
    checkpoint: Checkpoint | undefined,
    limit?: number,
  ): Promise<{ warm: Warm; folded: Folded }> {
    const warm = await this.#warmFor(batch.config, checkpoint);
    // It is about to run ahead of the checkpoint, and must not be used again if this batch fails.
    this.#warm = undefined;
    warm.jobs.progress = { ...checkpoint?.progress };
    if (batch.sequence === 0 && batch.config !== checkpoint?.config) await warm.fold.narrow(batch.run);
    const folded =
      batch.sequence === 0 && checkpoint?.halt
        ? await warm.fold.resume(checkpoint, batch.run)
        : await warm.fold.take(batch, limit);
    if (folded.halt === null) return { warm, folded };
    // The offending record may be half applied, so those before it are folded again, from the stored catalog.
    const clean = await this.#fold(batch, checkpoint, folded.taken);
    return { warm: clean.warm, folded: { ...clean.folded, halt: clean.folded.halt ?? folded.halt } };
  }

  async #warmFor(config: string, checkpoint: Checkpoint | undefined): Promise<Warm> {
    const key = checkpoint?.catalog ?? null;
    const warm = this.#warm;
    if (warm?.config === config && warm.catalog.key === key && warm.jobs.key === (checkpoint?.jobs ?? null))
      return warm;
    const { store } = this.#ports;
    const [pipeline, index, jobs] = await Promise.all([
      readPipeline(store, config),
      readIndex(store, checkpoint),
      Jobs.load(store, checkpoint),
    ]);
    const catalog = new Catalog(store, key, index, scopeOf(pipeline), config);
    return { config, catalog, jobs, fold: new Fold(pipeline, catalog, jobs) };
  }

  async #markGap(checkpoint: Revised<Checkpoint> | undefined, cause: string): Promise<void> {
    if (!checkpoint || checkpoint.value.gap) return;
    await this.#move(checkpoint, { ...checkpoint.value, gap: true });
    this.#ports.telemetry.meter.count('Gaps', 1);
    this.#ports.telemetry.log.warn(`${cause}. Nothing is lost: the reader will send it again from the slot.`);
  }

  async #move(previous: Revised<Checkpoint> | undefined, value: Checkpoint): Promise<void> {
    const revision = `${value.run}.${value.sequence}${value.gap ? '.gap' : ''}`;
    if (await this.#ports.store.swapRecord(KEYS.checkpoint, previous?.revision, { revision, value })) return;
    throw new Failure('transient', 'Another invocation moved the checkpoint first.');
  }
}
