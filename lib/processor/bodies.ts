import { gzipSync } from 'node:zlib';
import { MAX_MESSAGE_BYTES } from '../protocol/envelope.js';

const HEAD = '{"version":1,"events":[';
const TAIL = ']}';

/** SQS counts attributes too, and bills by the 64 KiB. */
const MOST_BYTES = MAX_MESSAGE_BYTES - 1024;
/** Of JSON in one compressed message, which a subscriber has to hold ten of. */
const MOST_PLAIN_BYTES = 2 * 1024 * 1024;

export interface Body {
  text: string;
  bytes: number;
  /** One that is `too large` holds a single event, as plain JSON. */
  form: 'plain' | 'gzip' | 'too large';
}

/** The bodies that carry one group's events, cut the same way each time. */
export function bodiesOf(events: readonly string[], compressed: boolean): Body[] {
  if (compressed) return Array.from(fill(events, MOST_PLAIN_BYTES), ({ held }) => compress(held)).flat();
  return Array.from(fill(events, MOST_BYTES), ({ held, bytes }) => ({
    text: join(held),
    bytes,
    form: bytes > MOST_BYTES ? 'too large' : 'plain',
  }));
}

function join(events: string[]): string {
  return HEAD + events.join(',') + TAIL;
}

function compress(events: string[]): Body[] {
  const json = join(events);
  const text = gzipSync(json, { level: 1, chunkSize: 128 * 1024 }).toString('base64');
  if (text.length <= MOST_BYTES) return [{ text, bytes: text.length, form: 'gzip' }];
  if (events.length === 1) return [{ text: json, bytes: Buffer.byteLength(json), form: 'too large' }];
  const half = Math.ceil(events.length / 2);
  return [...compress(events.slice(0, half)), ...compress(events.slice(half))];
}

/** Fills each body in turn. One is over the limit only if it holds a single event. */
function* fill(events: readonly string[], limit: number): Generator<{ held: string[]; bytes: number }> {
  // Each event is counted with a comma, and the first has none.
  const empty = HEAD.length + TAIL.length - 1;
  let held: string[] = [];
  let bytes = empty;
  for (const event of events) {
    const more = Buffer.byteLength(event) + 1;
    if (held.length > 0 && bytes + more > limit) {
      yield { held, bytes };
      held = [];
      bytes = empty;
    }
    held.push(event);
    bytes += more;
  }
  if (held.length > 0) yield { held, bytes };
}
