import type { BackfillStatus } from '../inspect/progress.js';
import type { Depth, Status } from '../inspect/status.js';

const BAR_WIDTH = 20;
const MOST_QUEUED = 10;

export function statusLines(status: Status): string[] {
  const { pipeline, finished, checkpoint, walQueue, subscriptions, backfills } = status;
  const queues = [`WAL ${depthText(walQueue)}`, ...subscriptions.map(subscriptionText)];
  const sections: [string, string[]][] = [
    ['Pipeline', [finished ? `${pipeline}: its snapshot is finished` : pipeline]],
    ['Slot', [`${status.slot.name}: ${slotText(status)}`]],
    ['Checkpoint', [checkpointText(status)]],
    ['Halted', checkpoint?.halt ? [checkpoint.halt] : []],
    ['Queues', queues],
    ['Backfills', backfillLines(backfills)],
  ];
  return sections.flatMap(([title, lines]) => lines.map((line, i) => (i ? '' : title).padEnd(12) + line));
}

function slotText({ slot, finished, acknowledged }: Status): string {
  if ('error' in slot) return `unknown. ${slot.error}`;
  if (!slot.exists && finished) return 'removed';
  if (!slot.exists && acknowledged === null) return 'not made yet';
  if (!slot.exists || slot.invalid) return `${slot.exists ? 'invalid' : 'gone'}. The reader's log says what to do.`;
  const figures = `${bytes(slot.lagBytes)} behind, ${bytes(slot.retainedBytes)} of WAL retained`;
  return slot.active ? `active, ${figures}` : `${figures}. No reader is running: start it, or see its log.`;
}

function checkpointText({ checkpoint, acknowledged }: Status): string {
  if (!checkpoint) return 'none yet';
  const gap = checkpoint.gap ? '. A batch went missing, and the reader will send it again.' : '';
  return `batch ${checkpoint.sequence} of run ${checkpoint.run}, acknowledged up to ${acknowledged}${gap}`;
}

function subscriptionText({ name, deadLetters, ...depth }: Status['subscriptions'][number]): string {
  return `${name} ${depthText(depth)}${deadLetters ? `, dead letters ${depthText(deadLetters)}` : ''}`;
}

function depthText(depth: Depth): string {
  return 'error' in depth ? `(unknown: ${depth.error})` : `(${count(depth.messages)} waiting)`;
}

function backfillLines(backfills: BackfillStatus[]): string[] {
  const queued = backfills.filter((each) => !isUnderWay(each));
  const shown = [...backfills.filter(isUnderWay), ...queued.slice(0, MOST_QUEUED)];
  const more = queued.length > MOST_QUEUED ? [`and ${count(queued.length - MOST_QUEUED)} more queued`] : [];
  return shown.length ? [...shown.map(backfillLine), ...more] : ['none'];
}

export function isUnderWay({ begun, obstacle }: BackfillStatus): boolean {
  return begun || obstacle !== null;
}

export function backfillLine(backfill: BackfillStatus): string {
  const { table, partition, reason, subscriptions, begun, obstacle } = backfill;
  const parts = [`${table}${partition ? ` partition ${partition}` : ''} (${reason}, for ${subscriptions.join(', ')})`];
  if (begun) parts.push(progressText(backfill));
  if (obstacle) parts.push(`${obstacle.kind}: ${obstacle.message}`);
  return [...parts, ...(isUnderWay(backfill) ? [] : ['queued'])].join('  ');
}

function progressText({ rows, estimate, secondsLeft }: BackfillStatus): string {
  if (!estimate) return `${count(rows)} rows`;
  // The estimate may be low, and only the end of the backfill means all.
  const share = Math.min(rows / estimate, 0.99);
  const bar = '#'.repeat(Math.floor(share * BAR_WIDTH)).padEnd(BAR_WIDTH, '-');
  const left = secondsLeft === null ? '' : `, ${duration(secondsLeft)} left`;
  return `[${bar}] ${Math.floor(share * 100)}%  ${count(rows)} of about ${count(estimate)} rows${left}`;
}

function count(n: number): string {
  return n.toLocaleString('en-US');
}

function bytes(n: number): string {
  const units = ['KiB', 'MiB', 'GiB', 'TiB'];
  const power = Math.min(Math.floor(Math.log2(n) / 10), units.length);
  return power < 1 ? `${n} B` : `${(n / 1024 ** power).toFixed(1)} ${units[power - 1]}`;
}

function duration(seconds: number): string {
  if (seconds < 90) return `${seconds} s`;
  const minutes = Math.round(seconds / 60);
  return minutes < 60 ? `${minutes} min` : `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}
