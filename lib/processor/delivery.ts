import { createHash } from 'node:crypto';
import { MAX_MESSAGE_BYTES } from '../protocol/envelope.js';
import { toJson } from '../protocol/json.js';
import type { OutgoingMessage, Overflow, Queue } from '../protocol/services.js';

/** The batch whose events are being delivered. Times are in epoch milliseconds. */
export interface Origin {
  run: number;
  sequence: number;
  firstReceivedAt: number;
  now: number;
}

export interface DeliveryPorts {
  queueOf(subscription: string): Queue;
  overflow: Overflow;
}

const HEAD = '{"version":1,"events":[';
const TAIL = ']}';

/** The tag by which AWS's extended clients, in every language, know a pointer. */
const POINTER_TAG = 'software.amazon.payloadoffloading.PayloadS3Pointer';

/**
 * SQS forgets each id 5 minutes after its sending, so a late retry could repeat its first messages and have its last
 * ones dropped. With new ids every 4 minutes, no id is used again once SQS may have forgotten it.
 */
const SPAN_MS = 4 * 60_000;

/** The events that one batch gives, as JSON text, in order for each subscription. */
export class Outbox {
  private readonly events = new Map<string, string[]>();
  private count = 0;

  add(subscription: string, json: string): void {
    const events = this.events.get(subscription);
    if (events) events.push(json);
    else this.events.set(subscription, [json]);
    this.count++;
  }

  /** How many events wait, over all subscriptions. */
  get size(): number {
    return this.count;
  }

  entries(): Iterable<[subscription: string, events: readonly string[]]> {
    return this.events.entries();
  }
}

/** Sends every event. It throws only once no send is in flight, so a retry never races with this attempt. */
export async function deliver(outbox: Outbox, origin: Origin, ports: DeliveryPorts): Promise<void> {
  const outcomes = await Promise.allSettled(
    Array.from(outbox.entries(), ([subscription, events]) => deliverInOrder(subscription, events, origin, ports)),
  );
  for (const outcome of outcomes) if (outcome.status === 'rejected') throw outcome.reason;
}

async function deliverInOrder(
  subscription: string,
  events: readonly string[],
  origin: Origin,
  ports: DeliveryPorts,
): Promise<void> {
  const queue = ports.queueOf(subscription);
  const group = subscription;
  // SQS's clock stamps the first receipt, and may be ahead of ours.
  const span = Math.max(0, Math.floor((origin.now - origin.firstReceivedAt) / SPAN_MS));
  let index = 0;
  for (const { body, bytes } of cut(events)) {
    const deduplicationId = digest(JSON.stringify([subscription, group, origin.run, origin.sequence, index++, span]));
    const message = { body, group, deduplicationId };
    await queue.send(bytes <= MAX_MESSAGE_BYTES ? message : await offload(subscription, message, ports.overflow));
  }
}

/** Fills each body in turn. One is over the limit only if it holds a single event. */
function* cut(events: readonly string[]): Generator<{ body: string; bytes: number }> {
  // Each event is counted with a comma, and the first has none.
  const empty = HEAD.length + TAIL.length - 1;
  let held: string[] = [];
  let bytes = empty;
  for (const event of events) {
    const more = Buffer.byteLength(event) + 1;
    if (held.length > 0 && bytes + more > MAX_MESSAGE_BYTES) {
      yield { body: HEAD + held.join(',') + TAIL, bytes };
      held = [];
      bytes = empty;
    }
    held.push(event);
    bytes += more;
  }
  if (held.length > 0) yield { body: HEAD + held.join(',') + TAIL, bytes };
}

async function offload(subscription: string, message: OutgoingMessage, overflow: Overflow): Promise<OutgoingMessage> {
  const payload = Buffer.from(message.body);
  // An extended client deletes the object with its message, so a repeat that SQS lets through needs its own. The
  // content counts too, as a queue can outlive its pipeline, and a new one numbers its runs from the start.
  const key = `events/${subscription}/${digest(message.deduplicationId, payload)}.json`;
  await overflow.put(key, payload);
  return {
    ...message,
    body: toJson([POINTER_TAG, { s3BucketName: overflow.bucket, s3Key: key }]),
    attributes: { ExtendedPayloadSize: payload.length },
  };
}

function digest(...parts: (string | Uint8Array)[]): string {
  const hash = createHash('sha256');
  for (const part of parts) hash.update(part);
  return hash.digest('hex');
}
