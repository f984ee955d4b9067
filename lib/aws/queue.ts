import {
  GetQueueAttributesCommand,
  type MessageAttributeValue,
  SendMessageCommand,
  type SQSClient,
} from '@aws-sdk/client-sqs';
import type { OutgoingMessage, Queue } from '../protocol/services.js';

export function sqsQueue(client: SQSClient, url: string): Queue {
  return {
    // The SDK may retry freely: the deduplication id makes SQS drop the repeat.
    async send({ body, group, deduplicationId, attributes }: OutgoingMessage): Promise<void> {
      await client.send(
        new SendMessageCommand({
          QueueUrl: url,
          MessageBody: body,
          MessageGroupId: group,
          MessageDeduplicationId: deduplicationId,
          MessageAttributes: attributes && typed(attributes),
        }),
      );
    },
  };
}

/** About how many messages wait to be received. */
export async function queueDepth(client: SQSClient, url: string): Promise<number> {
  const command = new GetQueueAttributesCommand({ QueueUrl: url, AttributeNames: ['ApproximateNumberOfMessages'] });
  return Number((await client.send(command)).Attributes?.ApproximateNumberOfMessages ?? 0);
}

function typed(attributes: Record<string, string | number>): Record<string, MessageAttributeValue> {
  return Object.fromEntries(
    Object.entries(attributes).map(([name, value]) => [
      name,
      { DataType: typeof value === 'number' ? 'Number' : 'String', StringValue: String(value) },
    ]),
  );
}
