import { once } from 'node:events';
import { fileURLToPath } from 'node:url';
import type { Account } from './account.js';

export interface Lambda {
  /** A logical id. */
  role: string;
  timeoutSeconds: number;
  /** One call at a time. */
  invoke(event: unknown): Promise<unknown>;
}

const RUNTIME = fileURLToPath(new URL('lambda-runtime.mjs', import.meta.url));

/** Starts the function with this ARN or name from its staged asset, with the template's handler and environment. */
export function startLambda({ template, asset, launch }: Account, reference: string): Lambda {
  const id = template.find('AWS::Lambda::Function', reference);
  const { Code, Handler, Role, Environment, Timeout = 3, MemorySize = 128 } = template.properties(id);
  const role = template.find('AWS::IAM::Role', Role);
  const env = {
    ...Environment?.Variables,
    _HANDLER: Handler,
    AWS_LAMBDA_FUNCTION_NAME: template.nameOf(id),
    AWS_LAMBDA_FUNCTION_MEMORY_SIZE: String(MemorySize),
  };
  const child = launch({ role, args: [RUNTIME], cwd: asset(Code.S3Key), env, ipc: true });
  const ended = once(child, 'exit').then(() => [{ error: 'its process ended' }]);
  return {
    role,
    timeoutSeconds: Timeout,
    async invoke(event) {
      child.send({ event, timeoutMs: Timeout * 1000 }, () => {});
      const [{ result, error }] = await Promise.race([once(child, 'message'), ended]);
      if (error) throw new Error(`${id} failed: ${error}`);
      return result;
    },
  };
}
