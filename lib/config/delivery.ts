import { EVENT_FAMILIES, type EventType } from '../protocol/events.js';
import type { Subscription } from './pipeline.js';
import type { Section } from './section.js';

const DEFAULT_SHARDS = 16;
const DEFAULT_ATTEMPTS = 5;

type Delivery = Pick<Subscription, 'events' | 'sharding' | 'format' | 'compression' | 'maxAttempts'>;

/** How a subscription's events travel. What is left at its default is left out. */
export function readDelivery(section: Section<'subscription'>, events: EventType[]): Delivery {
  const { ordering, shards, format, compression, 'on-failure': onFailure, 'max-attempts': attempts } = section.values;
  if (ordering === 'total' && shards !== undefined) {
    section.warn('shards', 'shards means nothing under ordering: total. Set ordering to table or key, or remove it.');
  }
  if (onFailure === 'block' && attempts !== undefined) {
    section.warn(
      'max-attempts',
      'max-attempts means nothing under on-failure: block. Set that to dead-letter, or remove it.',
    );
  }
  const carried = format === 'json' ? events : events.filter((type) => EVENT_FAMILIES.rows.includes(type));
  if (!carried.length) {
    throw section.failure(
      'events',
      'debezium-json carries only rows and truncates. Add rows to events, or use format: json.',
    );
  }
  return {
    events: carried,
    ...(ordering !== 'total' && { sharding: { by: ordering, count: shards ?? DEFAULT_SHARDS } }),
    ...(format !== 'json' && { format }),
    ...(compression !== 'none' && { compression }),
    ...(onFailure === 'dead-letter' && { maxAttempts: attempts ?? DEFAULT_ATTEMPTS }),
  };
}

/** Why the subscriptions cannot go from one configuration to the next: events under way would be overtaken. */
export function regrouping(before: Subscription[], after: Subscription[]): string | undefined {
  const spell = ({ sharding }: Subscription): string =>
    sharding ? `${sharding.by} over ${sharding.count} shards` : 'total';
  for (const now of after) {
    const was = before.find(({ name }) => name === now.name);
    if (!was || spell(was) === spell(now)) continue;
    return (
      `The ordering of subscription "${now.name}" was ${spell(was)}, and under ${spell(now)} new events could ` +
      'overtake those in its queue: change it back, or give the subscription a new name.'
    );
  }
  return undefined;
}
