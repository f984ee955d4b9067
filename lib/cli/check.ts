import { type CheckResult, runChecks } from '../check/index.js';
import { loadConfig } from '../config/load.js';
import { Failure } from '../failure.js';
import { checkLines } from './check-text.js';
import { harmless, paintFor } from './terminal.js';

export interface CheckOptions {
  config: string;
  json?: boolean;
}

export async function check(options: CheckOptions): Promise<void> {
  const results = await checkFile(options.config);
  const lines = options.json
    ? JSON.stringify(results, null, 2).split('\n').map(harmless)
    : checkLines(results, paintFor(process.stdout));
  await new Promise((resolve) => process.stdout.write(`${lines.join('\n')}\n`, resolve));
  const failed = new Set(results.filter(({ level }) => level === 'failure').map(({ name }) => name));
  if (failed.size) throw new Failure('input', `These checks failed: ${[...failed].join(', ')}.`);
}

async function checkFile(file: string): Promise<CheckResult[]> {
  const { config, warnings } = loadConfig(file, { env: process.env });
  const ofFile = warnings.map((message): CheckResult => ({ name: 'file', level: 'warning', message }));
  return [...ofFile, ...(await runChecks(config))];
}
