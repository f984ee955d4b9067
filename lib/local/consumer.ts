import type { SQSBatchResponse, SQSEvent } from 'aws-lambda';
import { messageOf } from '../failure.js';
import type { Overflow } from '../protocol/services.js';
import type { Log } from '../telemetry.js';

/** Takes the body of one message of a subscription. If it rejects, the message comes again. */
export type Consumer = (body: string) => Promise<unknown>;

/** A handler that gives each body to the consumer in turn, fetched from S3 if the message only points there. */
export function consumerHandler(
  consumer: Consumer,
  overflow: Overflow,
  log: Log,
): (event: SQSEvent) => Promise<SQSBatchResponse> {
  return async ({ Records }) => {
    for (const [index, record] of Records.entries()) {
      try {
        await consumer(record.body.startsWith('[') ? await follow(record.body, overflow) : record.body);
      } catch (error) {
        const stopping = error instanceof Error && error.name === 'AbortError';
        if (!stopping) log.warn(`A message goes back to its queue: ${messageOf(error)}`);
        // Order holds only if all that follow go back with it.
        return { batchItemFailures: Records.slice(index).map(({ messageId }) => ({ itemIdentifier: messageId })) };
      }
    }
    return { batchItemFailures: [] };
  };
}

async function follow(pointer: string, overflow: Overflow): Promise<string> {
  const [, { s3Key }]: [string, { s3Key: string }] = JSON.parse(pointer);
  const body = await overflow.get(s3Key);
  if (!body) throw new Error(`it points to s3://${overflow.bucket}/${s3Key}, which does not exist.`);
  return new TextDecoder().decode(body);
}
