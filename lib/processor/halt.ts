import { Failure } from '../failure.js';

/** A record that cannot be folded until a person acts. All before it is delivered, and a new run resumes at it. */
export class Halt extends Failure {
  override readonly name: string = 'Halt';

  constructor(message: string, options?: ErrorOptions) {
    super('operator', message, options);
  }
}
