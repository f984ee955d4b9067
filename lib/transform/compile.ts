import { Failure } from '../failure.js';
import { type Expression, findName } from './expression.js';
import type { Names, Term } from './term.js';

/** Throws an `input` failure whose message starts in lower case, names no file, and ends with the fix. */
export function compile(expression: Expression, names: Names): Term {
  const term = names.get(findName(expression, names) ?? '');
  if (!term) throw new Failure('input', 'this is not the name of a column. Use one.');
  return term;
}

/** As `compile`, and the term is a boolean. */
export function compileCondition(expression: Expression, names: Names): Term {
  const term = compile(expression, names);
  if (term.type !== 'boolean')
    throw new Failure('input', `this is a ${term.type}, not a condition. Compare it with something.`);
  return term;
}
