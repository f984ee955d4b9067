import { CreateTableCommand, DescribeTableCommand } from '@aws-sdk/client-dynamodb';
import { CreateBucketCommand } from '@aws-sdk/client-s3';
import { CreateQueueCommand } from '@aws-sdk/client-sqs';
import type { Clients } from '../../lib/aws/clients.js';
import { until } from '../support/until.js';
import type { Template } from './template.js';

const QUEUE_ATTRIBUTES = [
  'FifoQueue',
  'ContentBasedDeduplication',
  'DeduplicationScope',
  'FifoThroughputLimit',
  'MaximumMessageSize',
  'VisibilityTimeout',
];

/** Creates the template's queues, tables and buckets in the emulators. */
export async function createStorage(template: Template, { sqs, dynamodb, s3 }: Clients): Promise<void> {
  for (const id of template.idsOf('AWS::SQS::Queue')) {
    const given = Object.entries(template.properties(id)).filter(([name]) => QUEUE_ATTRIBUTES.includes(name));
    const Attributes = Object.fromEntries(given.map(([name, value]) => [name, String(value)]));
    const { QueueUrl } = await sqs.send(new CreateQueueCommand({ QueueName: template.nameOf(id), Attributes }));
    template.queueUrls.set(id, QueueUrl);
  }
  for (const id of template.idsOf('AWS::DynamoDB::Table')) {
    const { KeySchema, AttributeDefinitions, BillingMode } = template.properties(id);
    const TableName = template.nameOf(id);
    await dynamodb.send(new CreateTableCommand({ TableName, KeySchema, AttributeDefinitions, BillingMode }));
    await until('the table', async () => {
      const { Table } = await dynamodb.send(new DescribeTableCommand({ TableName }));
      return Table?.TableStatus === 'ACTIVE';
    });
  }
  for (const id of template.idsOf('AWS::S3::Bucket')) {
    await s3.send(new CreateBucketCommand({ Bucket: template.nameOf(id) }));
  }
}
