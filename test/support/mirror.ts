import type { ChangeEvent, Row } from '../../lib/protocol/events.js';

/** The rows that a subscriber would hold of a keyed table after these events, in the order of their keys. */
export function mirror(events: ChangeEvent[], table: string): Row[] {
  const held = new Map<string, Row>();
  for (const event of events) {
    if (event.table !== table) continue;
    if (event.type === 'truncate') held.clear();
    if (!('key' in event)) continue;
    const key = JSON.stringify(event.key);
    if (event.after === null) held.delete(key);
    else held.set(key, event.unchanged ? { ...held.get(key), ...event.after } : event.after);
  }
  const { compare } = new Intl.Collator('en', { numeric: true });
  return [...held].sort(([a], [b]) => compare(a, b)).map(([, row]) => row);
}
