import { Failure } from '../failure.js';

export type Environment = Record<string, string | undefined>;

/** Replaces `${NAME}` and `${NAME:-default}`, in one pass. `$${` is a plain `${`. */
export function expand(text: string, env: Environment): string {
  const reference = /\$\$\{|\$\{([A-Za-z_]\w*)(?::-([^}$]*))?\}/g;
  return text.replace(reference, (_, name: string | undefined, fallback: string | undefined): string => {
    if (name === undefined) return '${';
    const value = typeof env[name] === 'string' ? env[name] : undefined;
    if (fallback !== undefined) return value || fallback;
    if (value !== undefined) return value;
    throw new Failure('input', `the environment variable ${name} is not set. Set it, or write the value here.`);
  });
}
