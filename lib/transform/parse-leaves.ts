import type { A_Const, ColumnRef, SQLValueFunction, TypeCast } from 'libpg-query';
import type { Expression, TypeName } from './expression.js';
import { keyword, type Query, refusal, type Token } from './parse-tokens.js';

const TYPE_WORDS = /^(precision|varying|character|with|without|time|zone)$/;
const INTERVAL_UNITS = /^(year|month|day|hour|minute|second)$/;

export function stringLiteral(text: string): Expression {
  return { kind: 'literal', type: 'string', text };
}

/** The tree leaves out a value that is zero, false or empty. */
export function literalOf({ ival, fval, boolval, sval, isnull }: A_Const): Expression {
  if (isnull) return { kind: 'literal', type: 'null', text: 'null' };
  if (sval) return stringLiteral(sval.sval ?? '');
  if (boolval) return { kind: 'literal', type: 'boolean', text: String(boolval.boolval ?? false) };
  const text = ival ? String(ival.ival ?? 0) : fval?.fval?.replaceAll('_', '');
  if (!text || /[box]/i.test(text)) throw refusal('this binary or hexadecimal value is not supported. Use decimal.');
  return { kind: 'literal', type: 'number', text };
}

export function nameOf({ fields = [], location }: ColumnRef, query: Query): Expression {
  const [first, , second] = query.from(location);
  const last = fields.length === 2 ? second : first;
  if (fields.some((field) => 'A_Star' in field))
    throw refusal('* can only stand alone in a projection. Name a column.');
  if (!first || !last || fields.length > 2) throw refusal('a name has too many dots. Write the column alone.');
  const qualifier = fields.length === 2 ? first.text.toLowerCase() : null;
  return { kind: 'name', qualifier, name: last.text, quoted: last.kind === 'quoted' };
}

/** CURRENT_DATE and the like. Words such as USER tell of a session, which there is none of, so they are columns. */
export function valueWordOf({ op = 'SVFOP_USER', typmod = -1, location }: SQLValueFunction, query: Query): Expression {
  const name = query.from(location)[0]?.text ?? '';
  if (!/DATE|TIME/.test(op)) return { kind: 'name', qualifier: null, name, quoted: false };
  const operands: Expression[] = op.endsWith('_N') ? [{ kind: 'literal', type: 'number', text: String(typmod) }] : [];
  return { kind: 'call', name: name.toLowerCase(), operands };
}

export function castOf({ typeName = {}, location }: TypeCast, operand: Expression, query: Query): Expression {
  const tokens = query.from(typeName.location);
  const lenient = keyword(query.from(location)[0]) === 'try_cast';
  if (keyword(tokens[0]) === 'interval' && typeName.typmods) {
    // `INTERVAL '1' DAY` is `INTERVAL '1 day'`.
    const [, , unit = '', next = ''] = tokens.slice(0, 4).map(keyword);
    const amount = operand.kind === 'literal' && /^[-+]?\d+$/.test(operand.text) ? operand.text : null;
    if (amount === null || !INTERVAL_UNITS.test(unit) || next === 'to' || next === '(') {
      throw refusal("this form of interval is not supported. Write it like INTERVAL '1 day 2 hours'.");
    }
    const type = { name: 'interval', modifiers: [] };
    return { kind: 'cast', operand: stringLiteral(`${amount} ${unit}`), type, lenient };
  }
  const { name, modifiers } = typeAt(tokens);
  return { kind: 'cast', operand, type: { name: typeName.arrayBounds ? `${name}[]` : name, modifiers }, lenient };
}

function typeAt([first, ...rest]: Token[]): TypeName {
  const words = [first?.text.toLowerCase() ?? ''];
  let modifiers: number[] = [];
  for (let at = 0; at < rest.length; at++) {
    const word = keyword(rest[at]);
    if (word === '.') throw refusal('a type has a schema before it. Write the type alone.');
    if (word === '(') {
      const end = rest.findIndex((token, index) => index > at && keyword(token) === ')');
      const inside = rest.slice(at + 1, end).map(({ text }) => text);
      modifiers = inside.join('').split(',').map(Number);
      if (!modifiers.every(Number.isSafeInteger)) throw refusal(`the size of ${words[0]} must be in whole numbers.`);
      at = end;
    } else if (TYPE_WORDS.test(word)) words.push(word);
    else break;
  }
  return { name: words.join(' '), modifiers };
}
