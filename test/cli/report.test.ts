import { expect, test } from 'vitest';
import { report } from '../../lib/cli/report.js';
import { Failure } from '../../lib/failure.js';

function reported(error: unknown, verbose = false): [number, string] {
  const written: string[] = [];
  return [report(error, verbose, { write: (text) => written.push(text) }), written.join('')];
}

test('bad input exits with 2, and any other failure with 1', () => {
  expect(reported(new Failure('input', 'Fix this.'))).toEqual([2, 'pgwake: Fix this.\n']);
  expect(reported(new Failure('operator', 'Fix that.'))).toEqual([1, 'pgwake: Fix that.\n']);
  expect(reported(new Error('odd'))).toEqual([1, 'pgwake: odd (--verbose shows where this came from)\n']);
});

test("--verbose adds the stacks, but not the fields of a driver's error", () => {
  const cause = Object.assign(new Error('duplicate key'), { detail: 'Key (card)=(4111) already exists.' });
  const [, text] = reported(new Failure('operator', 'Fix that.', { cause }), true);
  expect(text).toMatch(/caused by Error: duplicate key\n\s+at /);
  expect(text).not.toContain('(card)');
});
