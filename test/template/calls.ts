import type { IncomingMessage } from 'node:http';
import type { Access } from './policy.js';
import { arn, STACK_ID, STACK_NAME } from './template.js';

export interface Call extends Access {
  /** The access key id, which here is a role's logical id. */
  role: string;
}

/** Who signed a request, and what IAM would be asked about it. */
export function callOf(request: IncomingMessage, body: Buffer): Call {
  const [, role, service] = /Credential=([^/]+)\/\d+\/[^/]+\/([^/]+)\//.exec(request.headers.authorization ?? '') ?? [];
  if (!role || !service) throw new Error(`${request.method} ${request.url} is not signed.`);
  if (service === 's3') return { role, ...s3Access(request) };

  const target = request.headers['x-amz-target']?.toString().split('.')[1];
  const input = target ? JSON.parse(body.toString()) : Object.fromEntries(new URLSearchParams(body.toString()));
  const action = `${service}:${target ?? input.Action}`;
  if (service === 'sqs') {
    const name = input.QueueName ?? input.QueueUrl.split('/').at(-1);
    return { role, action: action.replace(/Batch$/, ''), resource: arn(service, name) };
  }
  if (/^dynamodb:(Get|Put|Update|Delete)Item$/.test(action)) {
    const context = { 'dynamodb:LeadingKeys': [(input.Key ?? input.Item).pk.S] };
    return { role, action, resource: arn(service, `table/${input.TableName}`), context };
  }
  if (action === 'secretsmanager:GetSecretValue') return { role, action, resource: input.SecretId };
  if (action === 'cloudformation:DescribeStacks' && [STACK_ID, STACK_NAME].includes(input.StackName)) {
    return { role, action, resource: STACK_ID };
  }
  throw new Error(`${action} is not modelled.`);
}

function s3Access({ method, url = '' }: IncomingMessage): Access {
  const { pathname, searchParams } = new URL(url, 'http://127.0.0.1');
  const resource = `arn:aws:s3:::${decodeURIComponent(pathname.slice(1))}`;
  const plain = [...searchParams.keys()].every((key) => ['x-id', 'uploads', 'uploadId', 'partNumber'].includes(key));
  if (plain && /^\/[^/]+\/./.test(pathname)) {
    if (method === 'PUT' || method === 'POST') return { action: 's3:PutObject', resource };
    if (method === 'GET' || method === 'HEAD') return { action: 's3:GetObject', resource };
    return { action: searchParams.has('uploadId') ? 's3:AbortMultipartUpload' : 's3:DeleteObject', resource };
  }
  throw new Error(`S3's ${method} ${url} is not modelled.`);
}
