import { setTimeout as sleep } from 'node:timers/promises';
import { messageOf } from '../failure.js';
import type { Unknown } from './source.js';

/** `stillSeconds` is how long the queue was watched without a sign of life, if it gave none. */
export type Depth = { messages: number; stillSeconds?: number } | Unknown;

const LOOK_MS = 250;

export function measure(count: () => Promise<number>): Promise<Depth> {
  return count().then(
    (messages) => ({ messages }),
    (error: unknown) => ({ error: messageOf(error) }),
  );
}

/** SQS tells a message's age only to CloudWatch, so a queue with a backlog is watched until it shrinks or `hasMoved`. */
export async function watchBacklog(
  count: () => Promise<number>,
  watchMs: number,
  hasMoved?: () => Promise<boolean>,
): Promise<Depth> {
  const deadline = performance.now() + watchMs;
  for (let before = 0; ; await sleep(LOOK_MS)) {
    const depth = await measure(count);
    if ('error' in depth || depth.messages === 0 || depth.messages < before || (await hasMoved?.())) return depth;
    if (performance.now() >= deadline) return { ...depth, stillSeconds: watchMs / 1000 };
    before = depth.messages;
  }
}
