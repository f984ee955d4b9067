import { queueDepth } from '../aws/queue.js';
import { connectServices, createClients } from '../aws/services.js';
import { loadConfig } from '../config/load.js';
import { resourceNames } from '../config/names.js';
import { Failure } from '../failure.js';
import type { StatusPorts } from '../inspect/status.js';
import { deadLetterQueueName, findQueue, findResources } from '../local/provision.js';

/** The options that say which pipeline a command is about. */
export interface StateOptions {
  config: string;
  endpoint?: string;
}

/** Opens the state of a pipeline that runs elsewhere, or has run, for as long as `work` takes. It creates nothing. */
export async function withState<T>(options: StateOptions, work: (state: StatusPorts) => Promise<T>): Promise<T> {
  if (options.endpoint === undefined) {
    throw new Failure(
      'input',
      'Say where the pipeline keeps its state: pass --endpoint URL, with the URL that "pgwake dev --endpoint" was given.',
    );
  }
  // What runs at an endpoint is `pgwake dev`, on its own slot.
  const { config } = loadConfig(options.config, { env: process.env, slotSuffix: '_dev' });
  const clients = createClients(options.endpoint);
  try {
    const { store } = connectServices(clients, await findResources(clients, config.pipeline.name, []));
    const names = resourceNames(config.pipeline.name);
    const measure = async (name: string): Promise<number> => {
      const url = await findQueue(clients, name);
      if (url === undefined) throw new Failure('operator', `There is no queue ${name}: "pgwake dev" creates it.`);
      return queueDepth(clients.sqs, url);
    };
    return await work({
      config,
      store,
      depthOf: (subscription) =>
        measure(subscription === null ? names.walQueue : names.subscriptionQueue(subscription)),
      deadLettersOf: (subscription) => measure(deadLetterQueueName(config.pipeline.name, subscription)),
    });
  } finally {
    clients.destroy();
  }
}
