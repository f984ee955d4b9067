// Stands in for Lambda's runtime: loads the handler, then answers each invocation that the parent process sends.
import { randomUUID } from 'node:crypto';
import { resolve } from 'node:path';
import { pathToFileURL } from 'node:url';

const [file, name] = process.env._HANDLER.split('.');
const loading = import(pathToFileURL(resolve(`${file}.mjs`)).href);

process.on('message', async ({ event, timeoutMs }) => {
  const deadline = Date.now() + timeoutMs;
  const context = {
    awsRequestId: randomUUID(),
    functionName: process.env.AWS_LAMBDA_FUNCTION_NAME,
    logGroupName: 'group',
    logStreamName: 'stream',
    getRemainingTimeInMillis: () => deadline - Date.now(),
  };
  try {
    process.send({ result: await (await loading)[name](event, context) });
  } catch (error) {
    process.send({ error: error.stack });
  }
});
