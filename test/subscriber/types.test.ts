import { spawnSync } from 'node:child_process';
import { expect, test } from 'vitest';

test('events narrow by type and by table', () => {
  const flags = '--ignoreConfig --noEmit --strict --skipLibCheck --module nodenext --target es2023 --types node';
  const { stdout, status } = spawnSync('node_modules/.bin/tsc', [...flags.split(' '), 'test/subscriber/typed.ts'], {
    encoding: 'utf8',
  });
  expect({ stdout, status }).toEqual({ stdout: '', status: 0 });
});
