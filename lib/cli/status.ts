import { messageOf } from '../failure.js';
import { readStatus, type StatusPorts } from '../inspect/status.js';
import { Nap } from '../reader/nap.js';
import { stopOnSignal } from './signals.js';
import { type StateOptions, withState } from './state.js';
import { statusLines } from './status-text.js';
import { say } from './stderr-log.js';
import { harmless } from './terminal.js';

export interface StatusOptions extends StateOptions {
  watch?: boolean;
  json?: boolean;
}

const WATCH_MS = 2000;
const CLEAR_SCREEN = '\x1b[H\x1b[2J';

export function status(options: StatusOptions): Promise<void> {
  return withState(options, async (ports) => {
    if (options.watch) await watch(ports, options);
    else await write(await render(ports, options));
  });
}

async function watch(ports: StatusPorts, options: StatusOptions): Promise<void> {
  const { signal } = stopOnSignal();
  const [before, after] = options.json ? ['', ''] : process.stdout.isTTY ? [CLEAR_SCREEN, ''] : ['', '\n'];
  for (const nap = new Nap(signal); !signal.aborted; await nap.take(WATCH_MS)) {
    // An outage is what one watches for, so it does not end the watch.
    const text = await render(ports, options).catch((error: unknown) => say(messageOf(error)));
    if (text && !(await write(before + text + after))) return;
  }
}

async function render(ports: StatusPorts, { json, watch }: StatusOptions): Promise<string> {
  const found = await readStatus(ports);
  const lines = json ? JSON.stringify(found, null, watch ? 0 : 2).split('\n') : statusLines(found);
  return lines.map((line) => `${harmless(line)}\n`).join('');
}

/** Says whether anyone is still reading. */
function write(text: string): Promise<boolean> {
  return new Promise((resolve) => process.stdout.write(text, (error) => resolve(!error)));
}
