/** What a pipeline's resources are called. */
export interface ResourceNames {
  walQueue: string;
  subscriptionQueue(subscription: string): string;
  table: string;
  bucket: string;
}

export const MAX_QUEUE_NAME = 80;

/** SQS and DynamoDB take a pipeline's name as it is; S3 does not. */
export function resourceNames(pipelineName: string): ResourceNames {
  return {
    walQueue: `${pipelineName}-wal.fifo`,
    subscriptionQueue: (subscription: string): string => `${pipelineName}-${subscription}.fifo`,
    table: pipelineName,
    bucket: bucketName(pipelineName),
  };
}

/** PostgreSQL allows only lower-case letters, digits and `_` in a slot's name. */
export function slotName(name: string): string {
  return name.toLowerCase().replaceAll('-', '_');
}

function bucketName(name: string): string {
  const words = name.toLowerCase().match(/[a-z0-9]+/g) ?? [];
  const bucket = words.join('-');
  const refused = bucket.length < 3 || /^(sthree|amzn-s3-demo)-|-s3alias$/.test(bucket);
  return refused ? ['pgwake', ...words, 'data'].join('-') : bucket;
}
