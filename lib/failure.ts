/**
 * - `input`: the arguments, the configuration or the database's set-up are wrong. Nothing has run. Exit code 2.
 * - `operator`: a running pipeline cannot go on until a person acts. Exit code 1.
 * - `transient`: trying again may work.
 */
export type FailureKind = 'input' | 'operator' | 'transient';

/** An error whose message names the cause and the fix, and holds no row value or password. */
export class Failure extends Error {
  override readonly name: string = 'Failure';
  readonly kind: FailureKind;

  constructor(kind: FailureKind, message: string, options?: ErrorOptions) {
    super(message, options);
    this.kind = kind;
  }
}

/** Whether trying again is pointless. Anything unforeseen is retried: the slot keeps the changes meanwhile. */
export function needsPerson(error: unknown): error is Failure {
  return error instanceof Failure && error.kind !== 'transient';
}

/** The message of whatever was thrown. */
export function messageOf(error: unknown): string {
  if (error instanceof AggregateError && !error.message) return messageOf(error.errors[0]);
  return error instanceof Error ? error.message : String(error);
}
