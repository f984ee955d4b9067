import type { Config } from '../config/pipeline.js';
import { Failure } from '../failure.js';
import type { StatusPorts } from '../inspect/status.js';
import type { Clients } from './clients.js';
import { queueBacklog } from './queue.js';
import type { Resources } from './services.js';
import { dynamoStore } from './store.js';

/** A deployed pipeline's state and queues. */
export function statusPorts(clients: Clients, resources: Resources, config: Config): StatusPorts {
  const { table, walQueueUrl, subscriptionQueueUrls, deadLetterQueueUrls } = resources;
  const measure = async (url: string | undefined): Promise<number> => {
    if (url) return queueBacklog(clients.sqs, url);
    throw new Failure('transient', 'The deployed stack no longer has this queue.');
  };
  return {
    config,
    store: dynamoStore(clients.dynamodb, table),
    depthOf: (name: string | null) => measure(name === null ? walQueueUrl : subscriptionQueueUrls[name]),
    deadLettersOf: (name: string) => measure(deadLetterQueueUrls?.[name]),
  };
}
