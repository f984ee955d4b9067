import { type Description, type Named, sameName } from './description.js';
import type { Move, Node } from './lineage.js';

/** A relation's place in one table that subscribers know. */
export interface Seat {
  table: Named;
  node: Node;
}

/** A move, as one of those tables sees it. */
export interface Shift {
  oid: number;
  from: Seat | null;
  to: Seat | null;
  description: Description | null;
  dropped: boolean;
}

/** The tables that a relation's rows go to. */
export function sinksOf(node: Node | null | undefined): Named[] {
  return node ? (node.sinks ?? [node.table]) : [];
}

/** A table that the relation leaves is paired with one that it enters, which may make that a rename. */
export function shiftsOf({ from, to, ...rest }: Move): Shift[] {
  const [before, after] = [sinksOf(from), sinksOf(to)];
  const isIn = (tables: Named[], table: Named): boolean => tables.some((other) => sameName(other, table));
  const shift = (left: Named | undefined, entered: Named | undefined): Shift => ({
    ...rest,
    from: from && left ? { table: left, node: from } : null,
    to: to && entered ? { table: entered, node: to } : null,
  });
  const entered = after.filter((table) => !isIn(before, table));
  const kept = before.map((table) => shift(table, isIn(after, table) ? table : entered.shift()));
  return [...kept, ...entered.map((table) => shift(undefined, table))];
}
