import type { SQSBatchResponse, SQSRecord } from 'aws-lambda';
import { messageOf } from '../failure.js';
import type { Telemetry } from '../telemetry.js';

/** One message of the WAL queue. */
export interface Received {
  body: string;
  /** In epoch milliseconds. */
  firstReceivedAt: number;
  receiveCount: number;
}

export interface InvocationPorts {
  /** Says how many of those that follow it has taken as well. */
  take(message: Received, following: Received[]): Promise<number>;
  /** Sets a message's visibility timeout. */
  retrySoon(receiptHandle: string, seconds: number): Promise<void>;
  /** Milliseconds until Lambda ends the invocation. */
  timeLeft(): number;
  telemetry: Telemetry;
}

/** What is kept in hand, beyond the time of the slowest message so far, to give the rest back. */
const RESERVE_MS = 5_000;
const MAX_RETRY_SECONDS = 30;

/** Takes an invocation's messages in turn. None is tried after one that failed, which would break their order. */
export async function takeInOrder(records: readonly SQSRecord[], ports: InvocationPorts): Promise<SQSBatchResponse> {
  const { log, meter } = ports.telemetry;
  let slowest = 0;
  const received = records.map(receivedOf);
  for (let index = 0; index < records.length; index++) {
    const record = records[index] as SQSRecord;
    const timeLeft = ports.timeLeft();
    // The first is always tried, or a function with a short timeout would never get anywhere.
    if (index > 0 && timeLeft < RESERVE_MS + slowest) {
      log.warn('The invocation is nearly out of time, so its remaining batches go back to the queue.', {
        returned: records.length - index,
      });
      return giveBack(records.slice(index), receiveCountOf(record), ports);
    }
    try {
      index += await ports.take(receivedOf(record), received.slice(index + 1));
    } catch (error) {
      meter.count('ProcessorErrors', 1);
      log.error(messageOf(error), { messageId: record.messageId, receiveCount: receiveCountOf(record) });
      return giveBack(records.slice(index), receiveCountOf(record), ports);
    }
    slowest = Math.max(slowest, timeLeft - ports.timeLeft());
  }
  return { batchItemFailures: [] };
}

function receivedOf(record: SQSRecord): Received {
  return {
    body: record.body,
    firstReceivedAt: Number(record.attributes.ApproximateFirstReceiveTimestamp) || Date.now(),
    receiveCount: receiveCountOf(record),
  };
}

function receiveCountOf(record: SQSRecord): number {
  return Number(record.attributes.ApproximateReceiveCount) || 1;
}

/** The group is locked until the last of them is visible, so all wait as long as the first. */
async function giveBack(records: SQSRecord[], receiveCount: number, ports: InvocationPorts): Promise<SQSBatchResponse> {
  const seconds = Math.min(MAX_RETRY_SECONDS, 2 ** (receiveCount - 1));
  const outcomes = await Promise.allSettled(
    records.map(async (record) => ports.retrySoon(record.receiptHandle, seconds)),
  );
  const refused = outcomes.find((outcome) => outcome.status === 'rejected');
  if (refused) {
    ports.telemetry.log.warn("The retry will wait out the queue's visibility timeout, which could not be shortened.", {
      cause: messageOf(refused.reason),
    });
  }
  return { batchItemFailures: records.map((record) => ({ itemIdentifier: record.messageId })) };
}
