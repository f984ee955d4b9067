import { qualified } from '../catalog/description.js';
import type { Member } from '../catalog/member.js';
import type { Shape } from '../catalog/shape.js';
import type { RelationHeader, Tuple } from '../protocol/batch.js';
import { quote } from '../protocol/json.js';
import { type Encoder, encoderFor } from '../protocol/values.js';

export interface Field {
  /** The name as JSON. */
  name: string;
  /** `,"name":`, and the same with a brace for the first of an object. */
  later: string;
  first: string;
  /** Into the tuple; -1 if this relation lacks the column. */
  index: number;
  encode: Encoder;
}

/** How one relation's tuples map onto its table's columns, worked out once. */
export interface RowLayout {
  fields: Field[];
  key: Field[];
}

export function layOut(header: RelationHeader, member: Member, shape: Shape): RowLayout {
  const indexes = new Map(header.columns.map((name, index) => [name, index]));
  const fields = new Map(
    shape.columns.map(({ name, value }): [string, Field] => {
      const json = quote(name);
      const index = indexes.get(name) ?? -1;
      return [name, { name: json, later: `,${json}:`, first: `{${json}:`, index, encode: encoderFor(value) }];
    }),
  );
  const stray = header.columns.find((name) => !fields.has(name));
  if (stray !== undefined) throw new Error(`the column ${stray} of ${qualified(header)} was never described`);
  const key = keyOf(header, member, shape).flatMap((name) => fields.get(name) ?? []);
  return { fields: [...fields.values()], key };
}

/** The relation's own key, or else its table's, in the table's order. Part of a key is no key. */
function keyOf(header: RelationHeader, member: Member, shape: Shape): string[] {
  const key = [header.key, member.key, shape.key].find((names) => names.length) ?? [];
  if (![...key, ...member.key].every((name) => header.columns.includes(name))) return [];
  const rank = (name: string): number => (shape.key.includes(name) ? shape.key.indexOf(name) : shape.key.length);
  return key.toSorted((a, b) => rank(a) - rank(b));
}

/** The tuple as a JSON object, without the values that PostgreSQL did not send. */
export function objectOf(fields: Field[], tuple: Tuple): string {
  let json = '';
  for (const field of fields) {
    const cell = field.index < 0 ? null : tuple[field.index];
    if (cell === false) continue;
    json += (json === '' ? field.first : field.later) + (typeof cell === 'string' ? field.encode(cell) : 'null');
  }
  return json === '' ? '{}' : `${json}}`;
}
