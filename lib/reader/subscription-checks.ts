import { type Named, qualified } from '../catalog/description.js';
import { type Column, mergeShapes } from '../catalog/shape.js';
import { tableMatcher } from '../config/patterns.js';
import type { Pipeline, Subscription } from '../config/pipeline.js';
import type { Leaf, LiveTable } from '../postgres/live-shapes.js';
import { EVENT_FAMILIES } from '../protocol/events.js';
import { noSuchColumn } from '../transform/no-such-column.js';
import type { View } from '../transform/view.js';
import { compileWhen, readsBefore } from '../transform/when.js';
import { type Finding, mistakeOf } from './findings.js';
import { checkOldValues } from './old-values.js';

/** `view` is null if the table's transform does not compile. */
export type Viewed = LiveTable & { view: View | null };

/** A table as subscribers see it. */
interface Sink extends Named {
  /** Null if they cannot be known. */
  columns: Column[] | null;
  leaves: Leaf[];
}

export function checkSubscriptions(pipeline: Pipeline, tables: Viewed[]): Finding[] {
  const sinks = sinksOf(tables);
  return pipeline.subscriptions.flatMap((subscription) => {
    const matches = subscription.tables && tableMatcher(subscription.tables);
    const seen = sinks.filter(({ schema, name }) => !matches || matches(schema, name));
    return [
      ...seen.flatMap((sink) => checkWhen(pipeline, subscription, sink)),
      ...checkColumns(pipeline, subscription, seen),
    ];
  });
}

function sinksOf(tables: Viewed[]): Sink[] {
  const groups = new Map<string, { sink: Named; parts: Viewed[] }>();
  for (const table of tables) {
    for (const sink of table.sinks) {
      if (!groups.get(qualified(sink))?.parts.push(table)) groups.set(qualified(sink), { sink, parts: [table] });
    }
  }
  return [...groups.values()].map(({ sink, parts }) => {
    const views = parts.flatMap(({ view }) => (view ? { columns: view.outputs, key: view.key } : []));
    const shape = views.length === parts.length ? mergeShapes(views, null) : null;
    return { ...sink, columns: shape?.columns ?? null, leaves: parts.flatMap(({ leaves }) => leaves) };
  });
}

function checkWhen(pipeline: Pipeline, { when, events, tables }: Subscription, sink: Sink): Finding[] {
  if (!when || !sink.columns || !EVENT_FAMILIES.rows.some((type) => events.includes(type))) return [];
  try {
    if (!readsBefore(compileWhen(when, sink, sink.columns), sink.columns.length)) return [];
    return checkOldValues(pipeline, `${when.place}: when names before, so it`, sink.leaves, 'all');
  } catch (error) {
    const { message } = mistakeOf(error);
    return [{ message: tables ? message : `${message} If when is for other tables, set tables.`, serious: true }];
  }
}

function checkColumns({ file }: Pipeline, subscription: Subscription, sinks: Sink[]): Finding[] {
  if (!sinks.length || sinks.some(({ columns }) => !columns)) return [];
  const known = new Set(sinks.flatMap(({ columns }) => columns ?? []).map(({ name }) => name));
  const start = `${subscription.columnsPlace ?? file}: in the tables of subscription ${subscription.name}`;
  return (subscription.columns ?? [])
    .filter((name) => !known.has(name))
    .map((name) => ({ message: `${start}, ${noSuchColumn(name, known)}`, serious: true }));
}
