import { type Bound, boundOf } from './bound.js';
import { type Named, qualified, sameName } from './description.js';
import type { ColumnChange } from './difference.js';
import { isPrincipal, type Move } from './lineage.js';
import { type Member, type Revision, revise } from './member.js';
import { reshape, type Table } from './table.js';

/** A partition whose rows have left their table. */
export interface Departure {
  member: Member;
  bound: Bound | null;
  dropped: boolean;
}

/** What a statement did to one table in the database. A renamed table has no heir if its new name is not captured. */
export type Outcome =
  | { kind: 'dropped'; table: Table }
  | { kind: 'renamed'; table: Table; to: Named; heir: Table | null }
  | {
      kind: 'described';
      table: Table;
      created: boolean;
      newcomers: number[];
      departures: Departure[];
      changes: ColumnChange[];
    };

/** Every table that the moves name, loaded beforehand. */
export type Tables = (name: Named) => Table;

/** Applies one statement's moves to the tables' members and actual shapes. Names are given up before they are taken. */
export function foldMoves(moves: Move[], tables: Tables): Outcome[] {
  const outcomes: Outcome[] = [];
  const touched = new Map<Table, { revisions: Revision[]; newcomers: Set<number>; departures: Departure[] }>();
  const touch = (table: Table): NonNullable<ReturnType<typeof touched.get>> => {
    const entry = touched.get(table) ?? { revisions: [], newcomers: new Set<number>(), departures: [] };
    touched.set(table, entry);
    return entry;
  };

  const departures = moves.filter(({ from, to }) => from && !(to && sameName(from.table, to.table)));
  const settled = new Set<number>();
  const heads = departures.filter(({ oid, from }) => from && isPrincipal(oid, from));
  for (const move of inFreeingOrder(heads)) {
    const table = tables((move.from as NonNullable<Move['from']>).table);
    const leaving = departures.filter(({ from }) => from && sameName(from.table, table));
    if (leaving.length < table.members.size) continue;
    for (const { oid } of leaving) settled.add(oid);
    const outcome = endTable(table, move, tables);
    if (outcome.kind === 'renamed' && outcome.heir) touch(outcome.heir);
    outcomes.push(outcome);
  }
  const leaving = [...departures.filter(({ oid }) => !settled.has(oid)), ...moves.filter(isReplaced)];
  // A bound depends on parents and siblings, so none is removed until all are known.
  for (const { oid, from, dropped } of leaving) {
    const table = from && tables(from.table);
    const member = table?.members.get(oid);
    if (!table || !member) continue;
    const { departures: told } = touch(table);
    if (!member.partitioned) told.push({ member, bound: boundOf(member, table.members), dropped });
  }
  for (const { oid, from } of leaving) if (from) tables(from.table).members.delete(oid);

  for (const { oid, from, to, description } of moves) {
    if (!to) continue;
    const table = tables(to.table);
    const entry = touch(table);
    if (!description) continue;
    const before = table.members.get(oid);
    if (!before || !from) entry.newcomers.add(oid);
    const revision = revise(before, description, to);
    table.members.set(oid, revision.member);
    entry.revisions.push(revision);
  }

  for (const [table, { revisions, newcomers, departures }] of touched) {
    const created = !table.shape;
    const changes = reshape(table, revisions, newcomers);
    if (!table.shape) continue;
    outcomes.push({ kind: 'described', table, created, newcomers: [...newcomers], departures, changes });
  }
  return outcomes;
}

/** Subscribers know the rows of a partition with no bound only by its name, so under a new one it leaves and comes back. */
function isReplaced({ oid, from, to, description }: Move): boolean {
  if (!from || !to || !description || isPrincipal(oid, from) || from.shared || from.partitioned) return false;
  return sameName(from.table, to.table) && !sameName(from, to);
}

/** All of a table's relations have left it: it was renamed, or else it is no more. */
function endTable(table: Table, { oid, from, to, description }: Move, tables: Tables): Outcome {
  const { shape, members } = table;
  Object.assign(table, { shape: null, members: new Map() });
  const isRenamed = from && description?.logged && !sameName(from, description);
  if (!isRenamed || !shape) return { kind: 'dropped', table };
  if (!to) return { kind: 'renamed', table, to: description, heir: null };
  const heir = tables(to.table);
  if (!isPrincipal(oid, to) || heir.shape) return { kind: 'dropped', table };
  Object.assign(heir, { shape, members });
  return { kind: 'renamed', table, to: heir, heir };
}

/** Puts a table that gives up a name before the one that takes it. Of a swap, one is dropped and made anew. */
function inFreeingOrder(moves: Move[]): Move[] {
  const waiting = new Map(moves.map((move) => [move.from ? qualified(move.from.table) : '', move]));
  const ordered: Move[] = [];
  const visit = (name: string): void => {
    const move = waiting.get(name);
    if (!move) return;
    waiting.delete(name);
    if (move.to) visit(qualified(move.to.table));
    ordered.push(move);
  };
  for (const name of [...waiting.keys()]) visit(name);
  return ordered;
}
