import { type Named, qualified, sameName } from './description.js';
import type { ColumnChange } from './difference.js';
import { isPrincipal, type Move } from './lineage.js';
import { type Revision, revise } from './member.js';
import type { Shape } from './shape.js';
import { reshape, type Table } from './table.js';

/** What a statement meant for one table. */
export type Outcome =
  | { kind: 'dropped'; table: Table; audience: string[] }
  | { kind: 'renamed'; table: Table; to: Named; version: number; shape: Shape; audience: string[] }
  | { kind: 'described'; table: Table; created: boolean; changes: ColumnChange[] };

/** Every table that the moves name, loaded beforehand. */
export type Tables = (name: Named) => Table;

/** Applies one statement's moves to the tables. Names are given up before they are taken. */
export function foldMoves(moves: Move[], tables: Tables): Outcome[] {
  const outcomes: Outcome[] = [];
  const touched = new Map<Table, { revisions: Revision[]; newcomers: Set<number>; versioned: boolean }>();
  const touch = (table: Table): NonNullable<ReturnType<typeof touched.get>> => {
    const entry = touched.get(table) ?? { revisions: [], newcomers: new Set<number>(), versioned: false };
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
    if (outcome.kind === 'renamed' && move.to) touch(tables(move.to.table)).versioned = true;
    outcomes.push(outcome);
  }
  for (const { oid, from } of departures) {
    if (!from || settled.has(oid)) continue;
    touch(tables(from.table));
    tables(from.table).members.delete(oid);
  }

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

  for (const [table, { revisions, newcomers, versioned }] of touched) {
    const created = !table.shape;
    const changes = reshape(table, revisions, newcomers);
    if (!table.shape) continue;
    if ((created || changes.length) && !versioned) table.version++;
    outcomes.push({ kind: 'described', table, created, changes });
  }
  return outcomes;
}

/** All of a table's relations have left it: it was renamed, or else it is no more. */
function endTable(table: Table, { oid, from, to, description }: Move, tables: Tables): Outcome {
  const { audience, shape, members } = table;
  Object.assign(table, { version: table.version + 1, shape: null, members: new Map(), audience: [] });
  const isRenamed = from && description?.logged && !sameName(from, description);
  if (!isRenamed || !shape) return { kind: 'dropped', table, audience };
  if (!to) return { kind: 'renamed', table, to: description, version: table.version, shape, audience };
  const target = tables(to.table);
  if (!isPrincipal(oid, to) || target.shape) return { kind: 'dropped', table, audience };
  Object.assign(target, { version: Math.max(table.version, target.version + 1), shape, members, audience });
  return { kind: 'renamed', table, to: target, version: target.version, shape, audience };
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
