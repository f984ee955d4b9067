// The bundle puts these in place of the globals of the same names.

interface Timer {
  at: number;
  fire: (() => void) | undefined;
}

const EPOCH_MS = 1_800_000_000_000;

/** Latest first. There are only ever a few. */
let timers: Timer[] = [];
let time = 0;

export function setTimeout(fire: () => void, ms = 0): Timer {
  const timer = { at: time + Math.max(0, ms), fire };
  timers.splice(timers.findLastIndex(({ at }) => at > timer.at) + 1, 0, timer);
  return timer;
}

export function clearTimeout(timer: Timer | undefined): void {
  if (timer) timer.fire = undefined;
}

export const performance = { now: (): number => time };
const now = (): number => EPOCH_MS + Math.floor(time);

export { clearTimeout as clearImmediate, now, now as 'Date.now', setTimeout as setImmediate };

export function sleep(ms: number): Promise<void> {
  return new Promise((resolve) => setTimeout(resolve, ms));
}

export function resetClock(): void {
  timers = [];
  time = 0;
}

/** Fires timers in order until `isOver`, or until none is left. */
export function runClock(isOver: () => boolean): Promise<void> {
  return new Promise((resolve, reject) => {
    // A tick that a microtask asks for comes only once every promise has gone as far as it can.
    const settle = (): void => void Promise.resolve().then(() => process.nextTick(step));
    const step = (): void => {
      try {
        let timer = timers.pop();
        while (timer && !timer.fire) timer = timers.pop();
        if (!timer || isOver()) {
          resolve();
          return;
        }
        time = timer.at;
        timer.fire?.();
        settle();
      } catch (error) {
        reject(error);
      }
    };
    settle();
  });
}
