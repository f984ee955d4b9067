import { say } from './stderr-log.js';

const SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP'] as const;

/** npm and some shells pass on a signal that the terminal has already sent to us: that is one request, not two. */
const ECHO_MS = 1000;

/** Aborts when the user asks to stop. Asking again with Ctrl-C gives up on a clean-up that hangs. */
export function stopOnSignal(): AbortController {
  const stop = new AbortController();
  let firstAt: number | undefined;
  for (const signal of SIGNALS) {
    process.on(signal, () => {
      firstAt ??= performance.now();
      stop.abort();
      if (signal !== 'SIGINT' || performance.now() - firstAt < ECHO_MS) return;
      say('stopped without cleaning up: look in pg_replication_slots for a slot left behind, and drop it.');
      process.exit(1);
    });
  }
  return stop;
}
