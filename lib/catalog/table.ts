import { type Named, sameName } from './description.js';
import { type ColumnChange, difference, type Provenance } from './difference.js';
import type { Member, Revision } from './member.js';
import { mergeShapes, type Shape } from './shape.js';
import type { ToldShape } from './told.js';

/** A table as subscribers know it: one name and one shape, over any number of relations. */
export interface Table extends Named {
  /** Of the told shape. It goes on rising when a name is dropped and used again. */
  version: number;
  /** As it is in the database. Null before the table's first description, and once it is dropped. */
  shape: Shape | null;
  /** As subscribers believe it to be. It outlives a table whose drop was withheld. */
  told: ToldShape | null;
  members: Map<number, Member>;
  /** The subscriptions that have been sent its `create_table`. */
  audience: string[];
}

export function emptyTable({ schema, name }: Named): Table {
  return { schema, name, version: 0, shape: null, told: null, members: new Map(), audience: [] };
}

/** The relation that bears the table's name. */
export function principalOf(table: Table): Member | undefined {
  for (const member of table.members.values()) if (sameName(member, table)) return member;
  return undefined;
}

/** Brings the shape into line with the members, some of which have just been revised, and says what changed. */
export function reshape(table: Table, revisions: Revision[], newcomers: ReadonlySet<number>): ColumnChange[] {
  const principal = principalOf(table);
  const others = [...table.members.values()].filter((member) => member !== principal);
  const before = table.shape;
  const merged = mergeShapes(principal ? [principal, ...others] : others, before);
  if (!merged) return [];
  table.shape = merged;
  if (!before) return [];
  return difference(before, merged, provenanceOf(table, revisions, newcomers));
}

function provenanceOf(table: Table, revisions: Revision[], newcomers: ReadonlySet<number>): Provenance {
  const revised = new Map(revisions.map((revision) => [revision.member.oid, revision]));
  const formerNames = new Map<string, Set<string>>();
  const existing = new Map<string, Set<string | null>>();
  let shapes = 0;
  const holders = new Map<string, number>();
  for (const { oid, columns } of table.members.values()) {
    if (!columns) continue;
    shapes++;
    const origins = newcomers.has(oid) ? undefined : revised.get(oid)?.origins;
    for (const { name, missing } of columns) {
      const former = origins ? origins.get(name)?.name : name;
      if (former !== undefined) formerNames.set(name, (formerNames.get(name) ?? new Set<string>()).add(former));
      existing.set(name, (existing.get(name) ?? new Set<string | null>()).add(newcomers.has(oid) ? null : missing));
      holders.set(name, (holders.get(name) ?? 0) + 1);
    }
  }
  return {
    formerName(name: string): string | undefined {
      const names = formerNames.get(name);
      if (!names || names.has(name)) return names && name;
      // A rename in one member is none of the table's while another member keeps the old name.
      return [...names].find((former) => !formerNames.get(former)?.has(former));
    },
    existingText(name: string): string | null {
      const [text = null, ...different] = existing.get(name) ?? [];
      return different.length || holders.get(name) !== shapes ? null : text;
    },
  };
}
