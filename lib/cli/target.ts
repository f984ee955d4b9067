/** The options that say where a pipeline runs. */
export interface Target {
  endpoint?: string;
  stack?: string;
  /** Which of the stack's pipelines. */
  pipeline?: string;
}

/** The same options, to paste into another command. */
export function targetFlags(target: Target): string {
  return (['endpoint', 'stack', 'pipeline'] as const)
    .flatMap((name) => (target[name] === undefined ? [] : `--${name} ${shellWord(target[name])}`))
    .join(' ');
}

/** Whoever can name a table must not be able to write the command that an operator pastes. */
export function shellWord(text: string): string {
  return /^[\w./:-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`;
}
