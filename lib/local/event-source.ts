import { setTimeout as sleep } from 'node:timers/promises';
import {
  ChangeMessageVisibilityBatchCommand,
  DeleteMessageBatchCommand,
  type Message,
  ReceiveMessageCommand,
  type SQSClient,
} from '@aws-sdk/client-sqs';
import type { Context, SQSBatchResponse, SQSEvent } from 'aws-lambda';
import { messageOf } from '../failure.js';
import type { Log } from '../telemetry.js';
import { identifyQueue, newContext, type QueueIdentity, recordOf } from './invocation.js';

export interface EventSource {
  sqs: SQSClient;
  queueUrl: string;
  // biome-ignore lint/suspicious/noConfusingVoidType: a Lambda handler need not return anything
  handler: (event: SQSEvent, context: Context) => Promise<SQSBatchResponse | void>;
  signal: AbortSignal;
  log: Log;
}

/** Short, because a restart after a kill has to wait it out. */
const VISIBILITY_SECONDS = 2;
const EXTEND_EVERY_MS = 600;
/** Under the clients' request timeout. */
const LONG_POLL_SECONDS = 5;
const BACKOFF_MS = { first: 50, longest: 1_000 };

/**
 * Stands in for Lambda's SQS polling, with batch item failures reported and one invocation at a time.
 * On abort it drops its long poll, or lets the invocation under way finish. No error from SQS or the handler ends it.
 */
export async function pollQueue(source: EventSource): Promise<void> {
  const { signal, log } = source;
  const queue = identifyQueue(source.queueUrl, await source.sqs.config.region());
  let failures = 0;
  while (!signal.aborted) {
    try {
      const messages = await receive(source);
      if (messages.length > 0) await work(source, queue, messages);
      failures = 0;
    } catch (error) {
      if (signal.aborted) return;
      // One warning for an outage, however long it lasts.
      log[failures ? 'debug' : 'warn']('SQS failed; trying again', { queue: queue.name, error: messageOf(error) });
      const pause = Math.min(BACKOFF_MS.first * 2 ** failures++, BACKOFF_MS.longest);
      await sleep(pause, undefined, { signal }).catch(() => {});
    }
  }
}

async function receive({ sqs, queueUrl, signal }: EventSource): Promise<Message[]> {
  const command = new ReceiveMessageCommand({
    QueueUrl: queueUrl,
    MaxNumberOfMessages: 10,
    WaitTimeSeconds: LONG_POLL_SECONDS,
    VisibilityTimeout: VISIBILITY_SECONDS,
    MessageSystemAttributeNames: ['All'],
    MessageAttributeNames: ['All'],
  });
  return (await sqs.send(command, { abortSignal: signal })).Messages ?? [];
}

async function work(source: EventSource, queue: QueueIdentity, messages: Message[]): Promise<void> {
  const extending = setInterval(() => extend(source, messages), EXTEND_EVERY_MS);
  const succeeded = await invoke(source, queue, messages).finally(() => clearInterval(extending));
  if (succeeded.length === 0) return;
  // As with Lambda, a message whose deletion fails simply comes again.
  await source.sqs.send(new DeleteMessageBatchCommand({ QueueUrl: source.queueUrl, Entries: entriesOf(succeeded) }));
}

/** Gives the messages that the handler dealt with. */
async function invoke({ handler, log }: EventSource, queue: QueueIdentity, messages: Message[]): Promise<Message[]> {
  try {
    const response = await handler({ Records: messages.map((each) => recordOf(each, queue)) }, newContext(queue));
    const failed = new Set<string | undefined>(response?.batchItemFailures?.map((each) => each.itemIdentifier));
    const succeeded = messages.filter((each) => !failed.has(each.MessageId));
    // Lambda, too, fails the whole batch for this.
    if (succeeded.length + failed.size > messages.length)
      throw new Error('it reported a message that it was not given');
    return succeeded;
  } catch (error) {
    log.warn('The handler failed; its messages will come again', { queue: queue.name, error: messageOf(error) });
    return [];
  }
}

function extend({ sqs, queueUrl, log }: EventSource, messages: Message[]): void {
  const Entries = entriesOf(messages).map((entry) => ({ ...entry, VisibilityTimeout: VISIBILITY_SECONDS }));
  sqs
    .send(new ChangeMessageVisibilityBatchCommand({ QueueUrl: queueUrl, Entries }))
    .catch((error: unknown) => log.debug('Could not keep messages hidden', { error: messageOf(error) }));
}

function entriesOf(messages: Message[]): { Id: string; ReceiptHandle: string | undefined }[] {
  return messages.map(({ ReceiptHandle }, index) => ({ Id: String(index), ReceiptHandle }));
}
